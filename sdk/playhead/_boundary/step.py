"""One call of a boundary: the events that record it, and the question that a replay asks first."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from contextlib import nullcontext
from types import coroutine
from typing import Any

from playhead import _context, _runtime
from playhead._boundary.served import CANCELLED, Served, with_reply
from playhead._client.link import Link, run_field
from playhead._errors import ReplayMiss, warn_once
from playhead._state import Watch
from playhead._values import encode, encode_error

MOST_ITEMS = 200_000


def encode_inputs(
    inputs: Mapping[str, object], convert: Callable[[object], object] = lambda value: value
) -> tuple[dict[str, Any], str | None]:
    """A step's arguments, and why it is lost if one cannot be encoded. No such failure may reach a recording agent."""
    encoded, lost = {}, None
    for name, value in inputs.items():
        try:
            encoded[name] = encode(convert(value))
        except Exception as error:
            lost = lost or f"its argument {name} could not be recorded: {error}"
    return encoded, lost


class Step:
    """Code that runs inside `with step:` has it as its parent. A generator's body goes in and out many times."""

    def __init__(
        self,
        link: Link,
        kind: str,
        name: str,
        arguments: dict[str, Any],
        *,
        mutates: bool = False,
        lost: str | None = None,
        watch: Watch | None = None,
    ) -> None:
        if watch:
            try:
                arguments = arguments | watch.state(arguments)
            except Exception as error:
                lost = lost or f"its instance or context could not be recorded: {error!r}"
        self._watch = watch if watch and watch.has_objects else None
        outer = _context.current()
        self.link = link
        self._process = link.process
        self._name = name
        self._id = _context.new_id()
        self._started = _runtime.now()
        self._scope = self._inside = self._outside = _context.Scope(outer.run, self._id, outer)
        self._items: list[list[Any]] | None = None
        self._lost: str | None = None
        self.is_closing = False
        """Whether a generator's consumer has answered the last item by closing it."""
        self._begin = {
            "event": "begin",
            "id": self._id,
            "run": run_field(outer.run),
            "parent": outer.parent,
            "kind": kind,
            "name": name,
            "time": self._started,
            "arguments": arguments,
            "mutates": mutates,
        }
        if lost:
            self._begin["lost"] = lost
            self._warn(lost)

    def __enter__(self) -> None:
        self._outside = _context.held.get()
        _context.held.set(self._inside)
        if self._watch:
            self._watch.resume(self._is_running_inside)

    def __exit__(self, *_: object) -> None:
        # The garbage collector may close a suspended body in the middle of someone else's code.
        if self._is_running_inside():
            self._inside = _context.held.get()
            _context.held.set(self._outside)

    def awaited(self, body: Awaitable[Any], generator: object = None) -> Awaitable[Any]:
        """For the body's coroutine, or the next item of its async generator, inside `with step:`."""
        if self._watch is None or not hasattr(body, "__await__"):
            return body
        return self._followed(body.__await__(), generator or body, self._watch)

    @coroutine
    def _followed(self, steps: Generator[Any, Any, Any], body: object, watch: Watch) -> Generator[Any, Any, Any]:
        """What other tasks change while the body waits for the network or a clock is not the body's doing."""
        sent, thrown = None, None
        while True:
            try:
                waited_for = steps.send(sent) if thrown is None else steps.throw(thrown)
            except StopIteration as stop:
                return stop.value
            finally:
                thrown = None
            if is_idle := _runtime.is_idle(body):
                watch.pause()
            else:
                watch.share()
            try:
                sent = yield waited_for
            except BaseException as error:
                sent, thrown = None, error
            if is_idle:
                watch.resume(self._is_running_inside)

    def begin(self, *, may_miss: bool = False) -> Served | None:
        """What to give the caller, or None if the body is to run."""
        if self.link.is_replay:
            with self._watch.waiting() if self._watch else nullcontext():
                verdict = self.link.ask(self._begin)
            return self._obey({"verdict": "serve"} if may_miss and verdict.get("verdict") == "miss" else verdict)
        self.link.send(self._begin)
        return None

    async def begin_async(self) -> Served | None:
        return self._obey(await self.link.ask_async(self._begin)) if self.link.is_replay else self.begin()

    def _miss(self, reason: str) -> ReplayMiss:
        message = f"{self._name} cannot be replayed: {reason}"
        self.link.send({"event": "miss", "id": self._id, "message": message})
        self.link.settle()
        return ReplayMiss(message)

    def expect_items(self) -> None:
        self._items = []
        self.link.unfinished[self._id] = self.abandoned

    def yielded(self, item: object) -> None:
        if self._watch:
            self._watch.pause(has_yielded=True)
        if self._items is None or self._lost:
            return
        if len(self._items) >= MOST_ITEMS:
            self._lose(f"it yielded more than {MOST_ITEMS} items")
        encoded = self._encode(item, "an item that it yielded")
        if not self._lost:
            self._items.append([_runtime.now() - self._started, encoded])

    def replied(self, sent: object, thrown: BaseException | None) -> None:
        """Notes what the consumer answered to the last item."""
        self.is_closing = isinstance(thrown, GeneratorExit)
        if not self.is_closing:
            self._note_reply(sent, thrown)

    def _note_reply(self, sent: object, thrown: BaseException | None) -> None:
        if self._items and not self._lost and (sent is not None or thrown is not None):
            last = self._items[-1]
            last[1] = with_reply(last[1], self._encode(sent, "a value sent to it"), thrown)

    def returned(self, value: object) -> None:
        if self.is_closing:
            self.abandoned()
            return
        changed = self._changed(value)
        alias = (changed or {}).get("aliases", [{"at": None}])[0]
        if "at" not in alias and encode_inputs({"result": value})[1]:  # As with `return self`.
            alias["only"], value = True, f"<{type(value).__name__}>"
        self._end(self._encode(value, "its result"), None, changed)

    def raised(self, error: BaseException) -> None:
        if self.is_closing and isinstance(error, Exception):
            self._note_reply(None, GeneratorExit())  # Closing it is what failed.
        if isinstance(error, GeneratorExit):
            self.abandoned()
        elif _runtime.is_cancellation(error):
            self.abandoned(CANCELLED)
        else:
            failure = None
            try:
                failure = encode_error(error)
            except Exception as problem:
                self._lose(f"its {type(error).__name__} could not be recorded: {problem}")
            self._end(None, failure, self._changed(None))

    def abandoned(self, message: str = "closed before its end") -> None:
        self._end(None, {"kind": "abandoned", "message": message, "detail": {}}, self._changed(None))

    def _changed(self, result: object) -> dict[str, Any] | None:
        if self._watch is None or not self._scope.is_open:
            return None
        changed = self._watch.finish(result)
        if self._watch.lost:
            self._lose(self._watch.lost)
        return changed

    def _end(self, returned: object, error: dict[str, Any] | None, changed: dict[str, Any] | None) -> None:
        was_open, self._scope.is_open = self._scope.is_open, False
        # A forked child may unwind through a call that is its parent's to end.
        if not was_open or self._process != self.link.process:
            return
        event = {"event": "end", "id": self._id, "time": _runtime.now(), "returned": returned}
        if self._items is not None:
            event["items"] = self._items
            self.link.unfinished.pop(self._id, None)
        if changed is not None:
            event["changed"] = changed
        if self._lost:
            error = {"kind": "lost", "message": self._lost, "detail": {}}
        if error:
            event["error"] = error
        self.link.send(event)

    def _is_running_inside(self) -> bool:
        held = _context.held.get()
        return held is self._scope or self._scope in held.outwards()

    def _obey(self, verdict: dict[str, Any]) -> Served | None:
        match verdict.get("verdict"):
            case "run":
                return None
            case "serve":
                return Served(verdict, self._watch, self._miss)
            case "stop":
                self.link.stop()
            case "miss":
                raise ReplayMiss(verdict.get("message"))
        raise self._miss(f"this SDK does not know the verdict {verdict.get('verdict')!r}; upgrade it")

    def _encode(self, value: object, what: str) -> object:
        try:
            return encode(value)
        except Exception as error:
            reason = str(error)
        if isinstance(value, Awaitable):
            reason = "it is an awaitable. Put the boundary on an `async def` that awaits it"
        elif isinstance(value, Iterator) or hasattr(type(value), "__anext__"):
            reason = "it is an iterator. Put the boundary on a generator that yields from it"
        self._lose(f"{what} could not be recorded: {reason}")
        return None

    def _lose(self, message: str) -> None:
        self._lost = self._lost or message
        self._warn(message)

    def _warn(self, message: str) -> None:
        warn_once(f"{self._name} {message.partition(':')[0]}", f"{self._name} will not replay, because {message}")
