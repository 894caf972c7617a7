"""The suite file. docs/evals.md lists its keys."""

import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from playhead_proxy.config import tomlfile
from playhead_proxy.config.rules import ConfigError
from playhead_proxy.config.validation import Fields
from playhead_proxy.engine.replay.cuts import Cuts
from playhead_proxy.evals import checks, judge
from playhead_proxy.evals.budget import DEFAULT_CALLS, DEFAULT_TOKENS
from playhead_proxy.evals.variant import Variant, check_endpoint
from playhead_proxy.launch.inbound import Inbound
from playhead_proxy.match.rules import Rules
from playhead_proxy.wire.steering import SETTINGS, Steering

MOST_REPEATS = 100_000

_INHERITED = ("repeat", "min_pass_rate", "min_graded", "timeout")
_OF_A_SUITE = (
    *_INHERITED,
    "case",
    "baseline",
    "variant",
    "judge",
    "k",
    "alpha",
    "max_calls",
    "max_tokens",
    "concurrency",
)
_OF_A_COMMAND = ("cwd", "files", "live", "stub", "until", "inbound", "max_turns")
_OF_A_CASE = (*_INHERITED, *_OF_A_COMMAND, "name", "run", "step", "command", "checks", "hosted_tools")
_OF_A_VARIANT = (
    *SETTINGS,
    "system",
    "system_file",
    "model",
    "endpoint",
    "api_key_env",
    "body",
    "unset",
    "accept_finish",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Command:
    words: tuple[str, ...]
    cwd: Path
    files: tuple[str, ...]
    """Globs of what the agent needs on a machine that does not have it."""
    cuts: Cuts
    inbound: Inbound | None
    max_turns: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    name: str
    run: str
    subject: int | Command
    """The number of the step to resend, or the agent to run."""
    checks: tuple[checks.Check, ...]
    repeat: int
    min_pass_rate: float
    min_graded: float
    timeout: float
    hosted_tools: bool
    written: str
    """What the file says of it, but for how many trials it gets and must pass."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite:
    file: Path
    cases: tuple[Case, ...]
    variants: tuple[Variant, ...]
    """The baseline first."""
    judge: judge.Judge | None
    k: int
    alpha: float
    max_calls: int
    max_tokens: int
    concurrency: int | None

    def with_keys_declared(self, rules: Rules) -> Rules:
        """A variable that holds a key is a secret, whatever its name."""
        named = [
            *(each.key_variable for each in self.variants),
            self.judge.endpoint.key_variable if self.judge else None,
        ]
        return replace(rules, secrets=replace(rules.secrets, env=(*rules.secrets.env, *filter(None, named))))


def load(file: Path) -> Suite:
    text, document = tomlfile.read(file)
    try:
        return _suite(file, Fields(document, file.parent))
    except ConfigError as error:
        raise tomlfile.located(error, file, text) from None


def _suite(file: Path, top: Fields) -> Suite:
    top.only(_OF_A_SUITE)
    grader = _judge(top)
    cases = [(each, _case(each, top, grader)) for each in top.each("case")]
    if not cases and not (grader and grader.examples):
        raise ConfigError((), "there is no [[case]] in it")
    top.inner("baseline").only(_OF_A_VARIANT)
    baseline = _variant(top.inner("baseline"), Variant())
    variants = [(top.inner("baseline"), baseline)]
    for each in top.each("variant"):
        each.only((*_OF_A_VARIANT, "name"))
        variants.append((each, replace(_variant(each, baseline), name=each.needed("name"))))
    _check_names(cases)
    _check_names(variants)
    alpha = top.number("alpha", 0.05, 0.5)
    if not alpha:
        raise top.wrong("alpha", "it must be more than 0")
    return Suite(
        file=file,
        cases=tuple(case for _, case in cases),
        variants=tuple(variant for _, variant in variants),
        judge=grader,
        k=top.whole("k", min([3, *(case.repeat for _, case in cases)]), MOST_REPEATS),
        alpha=alpha,
        max_calls=top.whole("max_calls", DEFAULT_CALLS),
        max_tokens=top.whole("max_tokens", DEFAULT_TOKENS),
        concurrency=top.whole("concurrency", 1, 1000) if "concurrency" in top else None,
    )


def _judge(top: Fields) -> judge.Judge | None:
    table = top.inner("judge").table
    try:
        return judge.parse(table, top.folder) if "judge" in top else None
    except ConfigError as error:
        raise ConfigError(("judge", *error.place), str(error)) from None


def _check_names(named: Sequence[tuple[Fields, Case | Variant]]) -> None:
    seen = set()
    for fields, each in named:
        if each.name in seen:
            raise fields.wrong("name", f"the name {each.name!r} is taken")
        seen.add(each.name)


def _case(case: Fields, top: Fields, grader: judge.Judge | None) -> Case:
    case.only(_OF_A_CASE)
    name, run = case.needed("name"), case.needed("run")
    if ("step" in case) == ("command" in case):
        raise case.wrong("command", "it needs either a step to resend or a command to run")
    if misplaced := "step" in case and next((key for key in _OF_A_COMMAND if key in case), None):
        raise case.wrong(misplaced, "it is for a case with a command")
    if not (texts := case.texts("checks")):
        raise case.wrong("checks", "it needs checks, or every trial would pass")
    rubrics = grader.rubrics if grader else None
    # A file beside the suite comes before a run of that name in the store.
    beside = case.folder / run
    return Case(
        name=name,
        run=str(beside.absolute()) if os.path.isfile(beside) else run,
        subject=case.whole("step", 1) if "step" in case else _command(case),
        checks=case.converted("checks", lambda: tuple(checks.parse(text, case.folder, rubrics) for text in texts)),
        repeat=case.whole("repeat", top.whole("repeat", 10, MOST_REPEATS), MOST_REPEATS),
        min_pass_rate=case.number("min_pass_rate", top.number("min_pass_rate", 1)),
        min_graded=case.number("min_graded", top.number("min_graded", 0.5)),
        timeout=case.whole("timeout", top.whole("timeout", 600, 86_400), 86_400),
        hosted_tools=case.switch("hosted_tools"),
        written=json.dumps(
            {key: case.table[key] for key in case.table if key not in _INHERITED}, sort_keys=True, default=str
        ),
    )


def _command(case: Fields) -> Command:
    words = case.texts("command")
    if isinstance(line := case.table["command"], str):
        words = tuple(case.converted("command", lambda: shlex.split(line)))
    if not words or not words[0]:
        raise case.wrong("command", 'it must be a list, as in ["python", "agent.py"]')
    cwd = (case.folder / (case.text("cwd") or ".")).absolute()
    if not os.path.isdir(cwd):
        raise case.wrong("cwd", f"there is no folder {cwd}")
    stub = case.inner("stub")
    stubs = [f"{selector}={case.folder / stub.needed(selector)}" for selector in stub.table]
    cuts = (
        *case.converted("stub", lambda: Cuts.parse(stub=stubs)).cuts,
        *case.converted("live", lambda: Cuts.parse(live=case.texts("live"))).cuts,
        *case.converted("until", lambda: Cuts.parse(until=case.text("until"))).cuts,
    )
    url = case.text("inbound")
    return Command(
        words=words,
        cwd=cwd,
        files=case.texts("files"),
        cuts=Cuts(cuts),
        inbound=case.converted("inbound", lambda: Inbound.parse(url, (), 60)) if url else None,
        max_turns=case.whole("max_turns", 1, 10_000) if "max_turns" in case else None,
    )


def _variant(fields: Fields, base: Variant) -> Variant:
    if "system" in fields and "system_file" in fields:
        raise fields.wrong("system_file", "give either system or system_file")
    from_file = fields.file_text("system_file")
    system = fields.text("system", may_be_empty=True) if from_file is None else from_file.removesuffix("\n")
    settings = {name: fields.json(name) for name in SETTINGS if name in fields}
    for name, value in settings.items():
        if name == "stop":
            settings[name] = list(fields.texts(name))
        elif type(value) not in (int, float):
            raise fields.wrong(name, "it must be a number")
    body = fields.inner("body")
    extra = {name: body.json(name) for name in body.table}
    for name in fields.texts("unset"):
        (settings if name in SETTINGS else extra)[name] = None
    url = fields.text("endpoint")
    return Variant(
        steering=Steering(
            system=base.steering.system if system is None else system,
            model=fields.text("model") or base.steering.model,
            settings={**base.steering.settings, **settings},
            body={**base.steering.body, **extra},
        ),
        endpoint=fields.converted("endpoint", lambda: check_endpoint(url)) if url else base.endpoint,
        # A key that was named for one endpoint is not for another.
        key_variable=fields.variable("api_key_env") or (None if url else base.key_variable),
        accept_finish=fields.texts("accept_finish") if "accept_finish" in fields else base.accept_finish,
    )
