"""One `MODULE:FUNCTION[=KIND]`: applying it, and telling the launcher how that went."""

from __future__ import annotations

import os
import sys

from playhead._hook import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PLAYHEAD_FAILED = 125

# Rewritten code refers to a spec by its place here.
ALL: list[Spec] = []


class Spec:
    def __init__(self, text: str) -> None:
        target, _, kind = text.partition("=")
        self.module, _, self._name = target.partition(":")
        self.path = self._name.split(".")
        self._text = text
        self._kind: Any = kind or "tool"
        self._is_reported = False
        # The namespaces in which the definition itself was decorated, whatever its name holds by now.
        self._decorated_in: list[dict[str, Any]] = []

    def decorate(self, function: Any) -> Any:
        """Runs as the innermost decorator of the definition."""
        self._decorated_in.append(function.__globals__)
        wrapper = self._boundary(function)
        if wrapper is not function:
            self._report()
        return wrapper

    def patch(self, namespace: dict[str, Any], is_final: bool = False) -> None:
        """Replaces whatever the name holds. Until the module has run to its end, it may yet come to hold something."""
        is_decorated = any(namespace is other for other in self._decorated_in)
        owner, target = self._look_up(namespace)
        if target is None:
            if is_final and not is_decorated:
                self.report_missing()
            return
        is_function = isinstance(target, classmethod | staticmethod) or hasattr(target, "__code__")
        if is_decorated and (is_final or not is_function):
            return
        if not (callable(target) or is_function or is_final):
            return
        wrapper = self._boundary(target)
        if wrapper is target:
            return
        try:
            if owner is None:
                namespace[self.path[0]] = wrapper
            else:
                setattr(owner, self.path[-1], wrapper)
        except (AttributeError, TypeError) as error:
            self._refuse(str(error))
        else:
            self._report()

    def report_missing(self) -> None:
        reason = f"{self.module} has no {self._name}"
        journal.write("no-boundary", self._text, reason)
        # Every script of the run is `__main__`, and only one of them need have the function.
        if _is_replay() and self.module == "__main__":
            _say(f"--boundary {self._text} is not in force: {reason}. If it was renamed, its body will run for real")
        elif _is_replay():
            waiver = f"--no-boundary {self.module}:{self._name}"
            _say(f"the replay stops here, because {reason}: renamed, its body would run. To go on, add {waiver}")
            raise SystemExit(_PLAYHEAD_FAILED)

    def _look_up(self, namespace: dict[str, Any]) -> tuple[Any, Any]:
        owner, target = None, namespace.get(self.path[0])
        for name in self.path[1:]:
            owner = target
            if isinstance(owner, type):
                # Not getattr, which would unwrap a classmethod or a staticmethod.
                target = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), None)
            else:
                target = getattr(owner, name, None)
        return owner, target

    def _boundary(self, target: Any) -> Any:
        try:
            from playhead._boundary.decorator import boundary, definition_of

            if definition_of(target):
                self._report()
                return target
            if not (isinstance(target, classmethod) or hasattr(target, "__name__")):
                raise TypeError(f"it is an object of type {type(target).__name__}: name the method that does the work")
            wrapper = boundary(target, kind=self._kind, name=self._name)
        except Exception as error:
            self._refuse(str(error))
            return target
        if definition := definition_of(wrapper):
            definition.is_implied = True
        return wrapper

    def _report(self) -> None:
        if not self._is_reported:
            self._is_reported = True
            journal.write("boundary", self._text)

    def _refuse(self, reason: str) -> None:
        """There is a body, and nothing to keep it from running."""
        journal.write("no-boundary", self._text, reason)
        if _is_replay():
            _say(f"--boundary {self._text} cannot be applied, so the replay stops here: {reason}")
            raise SystemExit(_PLAYHEAD_FAILED)


def _is_replay() -> bool:
    return os.environ.get("PLAYHEAD_MODE") != "record"


def _say(message: str) -> None:
    print(f"playhead: {message}", file=sys.stderr, flush=True)
