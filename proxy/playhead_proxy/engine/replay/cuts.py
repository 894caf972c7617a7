"""Cut-points: the steps that a replay runs live, stops at, or answers with the user's `Stub` or `Fault`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path

from playhead_proxy.config.replay_options import ReplayOptions
from playhead_proxy.engine.steps import is_inbound
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.index import IndexedStep
from playhead_proxy.match.rules import Rules, Selector
from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Item,
    Json,
    Kind,
    Outcome,
    Request,
    Response,
    Step,
    Value,
    header,
)
from playhead_proxy.text import clip, decode_text
from playhead_proxy.wire import tagged
from playhead_proxy.wire.bodies import BODY_LIMIT
from playhead_proxy.wire.hosted import hosted_tools, stored_conversation, unannounced_tools

_FAULTS = "a status such as 503, timeout, reset, cut, cut:CHUNKS, or raise:TYPE[:MESSAGE]"

_FAULT = re.compile(
    r"(?:status[:=])?(?P<status>[2-5]\d\d)|(?P<word>timeout|reset|cut)(?::(?P<number>\d{1,6}))?"
    r"|(?:(?:raise|exception)(?::|$)|(?=[\w.]*[A-Z]))(?P<type>[A-Za-z_][\w.]*)?(?::(?P<message>.*))?",
    re.DOTALL,
)
_TIMEOUT_FAULT_S = 50.0
"""With the grace that a stalled client gets, this makes a minute, which is longer than most clients' timeouts."""


@dataclass(frozen=True, slots=True)
class Stub:
    data: bytes

    @classmethod
    def read(cls, file: Path) -> "Stub":
        try:
            with file.open("rb") as opened:
                data = opened.read(BODY_LIMIT + 1)
        except OSError as error:
            raise PlayheadError(f"cannot read the stub {file}: {error.strerror}") from None
        if len(data) > BODY_LIMIT:
            raise PlayheadError(f"the stub {file} is larger than the limit of {BODY_LIMIT >> 20} MiB")
        if file.suffix.lower() == ".json":
            try:
                data = (text := decode_text(data)).encode()
                json.loads(text)
            except (ValueError, RecursionError) as error:
                raise PlayheadError(f"the stub {file} is not JSON: {error}") from None
        return cls(data)

    def outcome(self, step: Step, recorded: Step | None) -> Outcome:
        was = recorded.outcome.result if recorded and recorded.outcome else None
        is_json, value = self._value()
        if isinstance(step.input, Call):
            return Outcome(step.started, _in_place_of(was if isinstance(was, Value) else Value(), value))
        # An object with a status and a body or headers describes the whole reply. Anything else is its body.
        if isinstance(value, dict) and value.keys() <= {"status", "headers", "body"}:
            status, headers = value.get("status"), value.get("headers")
            if type(status) is int and 200 <= status <= 599 and ("body" in value or isinstance(headers, dict)):
                return _reply(step, status, value.get("body", ""), headers if isinstance(headers, dict) else {})
        media = header(was.headers, "content-type") if isinstance(was, Response) and not is_json else ""
        return _reply(step, 200, self.data, {"content-type": "application/json" if is_json else media or "text/plain"})

    def _value(self) -> tuple[bool, Json]:
        try:
            return True, json.loads(decode_text(self.data))
        except (ValueError, RecursionError):
            return False, self.data.decode("utf-8-sig", errors="replace")


def _in_place_of(was: Value, stub: Json) -> Value:
    """A stub replaces a call's result, and leaves what the call did to its arguments and its instance."""
    changed = {"changes": changes} if (changes := tagged.changes_in(was.changed)) else None
    if was.items is None:
        return Value(tagged.typed_like(stub, was.returned), None, changed)
    items = tagged.typed_like(stub if isinstance(stub, list) else [stub], [each.value for each in was.items])
    assert isinstance(items, list)
    return Value(None, tuple(Item(0, each) for each in items), changed)


@dataclass(frozen=True, slots=True)
class Fault:
    text: str
    status: int = 0
    word: str = ""
    number: int | None = None
    exception: str = ""
    message: str = ""

    @classmethod
    def parse(cls, text: str) -> "Fault":
        found = _FAULT.fullmatch(text)
        if not text or not found:
            raise PlayheadError(f"{text!r} is not a fault. A fault is {_FAULTS}")
        if found["status"]:
            return cls(text, status=int(found["status"]))
        if found["word"]:
            return cls(text, word=found["word"], number=int(found["number"]) if found["number"] else None)
        return cls(text, exception=found["type"] or "RuntimeError", message=found["message"] or "")

    def fits(self, step: Step) -> bool:
        """A boundary has no status, and a request cannot raise."""
        return not (self.status if isinstance(step.input, Call) else self.exception)

    def outcome(self, step: Step, recorded: Step | None) -> Outcome:
        was = recorded.outcome.result if recorded and recorded.outcome else None
        message = self.message or f"Playhead injected this fault: {self.text}"
        if isinstance(step.input, Call):
            name = self.exception or ("TimeoutError" if self.word == "timeout" else "ConnectionResetError")
            failure = Failure(FailureKind.EXCEPTION, f"{name}: {message}", {"type": name, "args": [message]})
            items = was.items if isinstance(was, Value) else None
            sent = None if items is None else Value(None, items[: self._kept(len(items))] if self.word == "cut" else ())
            return Outcome(step.started, sent, failure)
        if self.status:
            body: Json = {"error": {"message": message, "type": "playhead_fault"}, "message": message}
            # Clients that back off need not really wait.
            return _reply(step, self.status, body, {"retry-after-ms": "1"})
        if self.word == "timeout":
            seconds = self.number or _TIMEOUT_FAULT_S
            return Outcome(step.started + seconds, None, Failure(FailureKind.ABANDONED, message))
        if self.word == "cut" and isinstance(was, Response):
            return Outcome(step.started, self._cut(was), Failure(FailureKind.CUT, message))
        return Outcome(step.started, None, Failure(FailureKind.RESET, message))

    def _kept(self, pieces: int) -> int:
        return pieces // 2 if self.number is None else self.number

    def _cut(self, response: Response) -> Response:
        if response.status == 101:
            messages = response.messages[: self._kept(len(response.messages))]
            return replace(response, messages=messages, close=Close(0, False, 1006))
        chunks = response.chunks[: self._kept(len(response.chunks))]
        if self.number is None and len(response.chunks) == 1:
            chunks = (Chunk(0, response.body[: len(response.body) // 2]),)
        return replace(response, chunks=chunks, verbatim=None)


def _reply(step: Step, status: int, body: bytes | Json, headers: dict[str, Json]) -> Outcome:
    fields = {name.lower(): str(value) for name, value in headers.items()}
    if not isinstance(body, bytes | str):
        body, fields = json.dumps(body), {"content-type": "application/json", **fields}
    data = body.encode(errors="replace") if isinstance(body, str) else body
    fields |= {"content-length": str(len(data)), "x-playhead-outcome": "injected"}
    reason = HTTPStatus(status).phrase if status in HTTPStatus else ""
    return Outcome(step.started, Response(status, tuple(fields.items()), (Chunk(0, data),), reason))


@dataclass(frozen=True, slots=True)
class Cut:
    flag: str
    selector: Selector
    stub: Stub | None = None
    fault: Fault | None = None

    @property
    def is_live(self) -> bool:
        return self.flag == "--live"

    def __str__(self) -> str:
        return f"{self.flag} {self.selector.text!r}"


def parse_cuts(options: ReplayOptions) -> tuple[Cut, ...]:
    """Reads the selectors, faults and stubs in the options. Where two cuts select one step, the earlier counts."""
    cuts = []
    for value in options.fault:
        text, _, fault = value.partition("=")
        if not fault:
            raise PlayheadError(f"--fault takes SELECTOR=FAULT, not {value!r}")
        cuts.append(Cut("--fault", selector(text, "--fault"), fault=Fault.parse(fault)))
    for text, stub in options.stub:
        cuts.append(Cut("--stub", selector(text, "--stub"), Stub(stub) if isinstance(stub, bytes) else Stub.read(stub)))
    cuts += [Cut("--live", selector(text, "--live")) for text in options.live]
    if options.until is not None:
        cuts.append(Cut("--until", selector(options.until, "--until")))
    return tuple(cuts)


def selector(text: str, flag: str = "") -> Selector:
    """Parses one that the user gave for a single run. An error names `flag`, if it came with one."""
    try:
        return Selector.parse(text, numbered=True)
    except (ValueError, TypeError) as error:
        raise PlayheadError(f"{flag} {text!r} is not a selector: {error}".lstrip()) from None


def is_harmless(step: Step, rules: Rules, run: Sequence[Step], position: int | None) -> bool:
    """Whether it may run for real unnamed: it is no tool, has the provider run none, and changes nothing.

    `run` is the recording, which can show what a model call's own request does not. `position` is the step's
    counterpart in it.
    """
    if not _looks_harmless(step, rules):
        return False
    if rules.is_read_only(step) or step.kind is not Kind.LLM or not isinstance(to := step.input, Request):
        return True
    if hosted_tools(step, run) or stored_conversation(to):
        return False
    if position is None:
        return True
    # A WebSocket's requests are still to come, so those that were recorded stand for them.
    recorded = run[position]
    return not (hosted_tools(recorded, run) if header(to.headers, "upgrade") else unannounced_tools(recorded))


def _looks_harmless(step: Step, rules: Rules) -> bool:
    """Judges by the outline alone. What a model call has the provider do shows only when the call is made."""
    if rules.is_read_only(step):
        return True
    if rules.orders(step) or step.kind in (Kind.TOOL, Kind.INBOUND):
        return False
    if isinstance(to := step.input, Request):
        return step.kind is Kind.LLM or (to.method in ("GET", "HEAD", "OPTIONS") and not header(to.headers, "upgrade"))
    return step.kind.only_reads


def may_go_live_on_miss(step: Step, rules: Rules, run: Sequence[Step], position: int | None) -> bool:
    """A boundary's body never may, nor a WebSocket, in which anything may follow."""
    is_plain_request = isinstance(step.input, Request) and not header(step.input.headers, "upgrade")
    return is_plain_request and is_harmless(step, rules, run, position)


class CutPlan:
    """The cuts, laid over one run's steps."""

    def __init__(self, cuts: Sequence[Cut], steps: Sequence[IndexedStep], rules: Rules) -> None:
        self._cuts, self._steps, self._rules = cuts, steps, rules
        outlines = [step.outline for step in steps]
        self._selectors: dict[Cut, Selector] = {}
        for cut in cuts:
            try:
                self._selectors[cut] = cut.selector.resolved(outlines)
            except ValueError as error:
                raise PlayheadError(f"{cut} {error}") from None
        self._selected = {cut: each.positions(outlines) for cut, each in self._selectors.items()}
        self._at: dict[int, Cut] = {}
        for cut in self._cuts:
            for position in self._selected[cut] if cut.flag != "--until" else ():
                if self._applies(cut, steps[position].outline):
                    self._at.setdefault(position, cut)
        self._bring_sessions()
        ends = [each for cut in self._cuts if cut.flag == "--until" for each in self._selected[cut]]
        self.until = next((steps[each] for each in ends if self._served_ancestor(each) is None), None)

    def _bring_sessions(self) -> None:
        """An MCP server knows no session that was served from the run, so a live call takes its handshake along."""
        endpoints = {
            (to.authority, to.path): cut
            for position, cut in self._at.items()
            if cut.is_live
            and isinstance(to := self._steps[position].outline.input, Request)
            and header(to.headers, "mcp-session-id")
        }
        for each in self._steps if endpoints else ():
            to = each.outline.input
            cut = endpoints.get((to.authority, to.path)) if isinstance(to, Request) and to.method != "GET" else None
            if cut and each.outline.kind is Kind.HTTP:
                self._at.setdefault(each.position, cut)

    def _applies(self, cut: Cut, step: Step) -> bool:
        if is_inbound(step):
            return cut.is_live and cut.selector.is_name
        if cut.is_live:
            return step.kind is not Kind.STATE and (cut.selector.is_name or _looks_harmless(step, self._rules))
        return cut.fault is None or cut.fault.fits(step)

    def spend(self, position: int) -> None:
        """A fault aimed at one call fails that call, and lets its retry through."""
        if not self._at[position].selector.is_open_ended:
            del self._at[position]

    def cut_for(self, step: Step, position: int | None, reached: int) -> Cut | None:
        """`position` is the input's counterpart, if it has one. The replay has come as far as step number `reached`."""
        if position is not None:
            return self._at.get(position)
        cuts = (cut for cut in self._cuts if (cut.is_live or cut.stub) and self._applies(cut, step))
        return next((cut for cut in cuts if self._selectors[cut].takes_new(step, reached)), None)

    def _served_ancestor(self, position: int) -> IndexedStep | None:
        outermost, parent = None, self._steps[position].parent
        while parent is not None:
            if not (is_inbound(self._steps[parent].outline) or ((cut := self._at.get(parent)) and cut.is_live)):
                outermost = self._steps[parent]
            parent = self._steps[parent].parent
        return outermost

    def objection(self, cut: Cut) -> str | None:
        """Returns the reason why the cut could have no effect on this run, if there is one."""
        selected = {position: self._steps[position].outline for position in self._selected[cut]}
        if not selected:
            return self._why_no_step(cut.selector)
        if fitting := [at for at, step in selected.items() if cut.flag == "--until" or self._applies(cut, step)]:
            outer, *others = map(self._served_ancestor, fitting)
            if outer and all(others):
                return f"selects only steps inside {outer.name}, which is served. Add --live {outer.name!r}"
            return None
        if all(map(is_inbound, selected.values())):
            return "selects only the inbound request, which the agent always answers for real"
        if cut.is_live and all(step.kind is Kind.STATE for step in selected.values()):
            return "selects only snapshots, and the code that makes one always runs"
        if cut.fault:
            return "cannot take that fault: a status is for requests, and an exception for boundaries"
        name = next(iter(selected.values())).name
        return f"selects only tools or requests that change something. To run one, name it: --live {name!r}"

    def _why_no_step(self, wanted: Selector) -> str:
        names = list(dict.fromkeys(step.name for step in self._steps))
        why = f"selects no step. The run has: {clip(', '.join(names[:30]), 600) or 'none'}"
        if all(part.isidentifier() for part in wanted.text.split(".")):
            why += ". A function is a step only if it was recorded with @playhead.boundary"
            why += " or --boundary MODULE:FUNCTION"
        return why
