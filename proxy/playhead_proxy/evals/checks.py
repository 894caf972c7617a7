"""Grades a trial by its checks: JMESPath expressions, the user's Python functions, and the judge's rubrics."""

import importlib
import importlib.util
import inspect
import json
import re
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from playhead_proxy.engine.replay import checks as expressions
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.client import ModelClient
from playhead_proxy.evals.judge.voting import Judge
from playhead_proxy.evals.results import Result, majority
from playhead_proxy.model import Json
from playhead_proxy.redact import Declared
from playhead_proxy.text import clip
from playhead_proxy.wire.finish_reasons import is_abnormal, is_out_of_tokens

# Neither form is valid JMESPath.
_FUNCTION = re.compile(r"([\w./ -]+\.py|\w+(?:\.\w+)*)::?(\w+)")
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, slots=True)
class Expression:
    text: str

    def failure(self, view: Json) -> str | None:
        return next(expressions.failures([self.text], view), None)


@dataclass(frozen=True, slots=True)
class Function:
    text: str
    function: Callable[[Json], object]
    source: str
    """This is a digest of its file, so that a resumed evaluation does not mix two versions of it."""

    def failure(self, view: Json) -> str | None:
        """An exception counts as a failure, since a function often raises on a reply that lacks what it looks for."""
        try:
            with _ONE_AT_A_TIME:
                result = self.function(json.loads(json.dumps(view)))
        except (Exception, SystemExit) as error:
            return clip(f"{self.text} raised {type(error).__name__}: {error}".removesuffix(": "), 400)
        if result is True or (type(result).__module__ == "numpy" and repr(result) in ("True", "np.True_")):
            return None
        return f"{self.text} returned {clip(repr(result), 300)}{'' if result is False else ', not True'}"


@dataclass(frozen=True, slots=True)
class Judged:
    rubric: str


type Check = Expression | Function | Judged


def parse_check(text: str, folder: Path, rubrics: Collection[str] | None) -> Check:
    """`rubrics` is None if there is no judge. Raises ValueError or `PlayheadError`."""
    if text.startswith("judge:"):
        rubric = text.removeprefix("judge:").strip()
        if rubrics is None:
            raise ValueError(f"{text} needs a [judge] table, with a model in it")
        if rubric not in rubrics:
            raise ValueError(f"there is no rubric {rubric!r}; there are {', '.join(rubrics)}")
        return Judged(rubric)
    if found := _FUNCTION.fullmatch(text):
        module = _imported(found[1], folder.resolve())
        function = getattr(module, found[2], None)
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise ValueError(f"{found[1]} has no plain function {found[2]}")
        source = Path(module.__file__).read_bytes() if module.__file__ else b""
        return Function(text, function, blake2b(source, digest_size=8).hexdigest())
    expressions.validate([text], "the check")
    return Expression(text)


@cache
def _imported(name: str, folder: Path) -> ModuleType:
    """Imports a module beside the suite, or else one that is installed."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    file = folder / (name if name.endswith(".py") else name.replace(".", "/") + ".py")
    try:
        if not (name.endswith(".py") or file.is_file()):
            return importlib.import_module(name)
        spec = importlib.util.spec_from_file_location(f"playhead_checks_{file.stem}", file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {name}: {type(error).__name__}: {error}") from None
    return module


class Grade(NamedTuple):
    result: Result
    reasons: Sequence[str]
    votes: Mapping[str, tuple[bool | None, ...]] = {}


def grade(
    seen: Observation, checks: Sequence[Check], judge: Judge | None, client: ModelClient, secrets: Declared
) -> Grade:
    """The judge is not paid to look at a trial that has failed already. Raises `Stopped`."""
    if seen.settled:
        failures = _wrong_endings(seen.view, checks)
        return Grade(Result.FAILED, failures) if failures else Grade(seen.settled[0], [seen.settled[1]])
    if failures := [why for check in checks if not isinstance(check, Judged) and (why := check.failure(seen.view))]:
        return Grade(Result.FAILED, failures)
    votes, reasons = {}, []
    for rubric in dict.fromkeys(check.rubric for check in checks if isinstance(check, Judged)):
        assert judge
        votes[rubric], reason = judge.judge(client, secrets, rubric, seen.steps)
        if not majority(votes[rubric]):
            reasons.append(f"judge:{rubric}: {reason}")
    if False in map(majority, votes.values()):
        return Grade(Result.FAILED, reasons, votes)
    return Grade(Result.ERROR if reasons else Result.PASSED, reasons, votes)


def _wrong_endings(view: Json, checks: Sequence[Check]) -> list[str]:
    """A check that is there to catch a cut or refused reply must fail on one, or the pass rate would leave it out."""
    reason = view.get("finish_reason") if isinstance(view, dict) else None
    if not (isinstance(reason, str) and is_abnormal(reason)):
        return []
    on_it = [check for check in checks if isinstance(check, Expression) and "finish_reason" in check.text]
    meant = [check.text for check in on_it if is_out_of_tokens(reason) or reason in check.text]
    return list(expressions.failures(meant, view))
