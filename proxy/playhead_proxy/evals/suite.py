"""Loads a suite file: its cases, its variants and its judge. `suite_keys` declares the keys."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from playhead_proxy.config import ConfigError, at, tomlfile
from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.config.validation import convert, listed
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.checks import Check, parse_check
from playhead_proxy.evals.judge.table import text_of
from playhead_proxy.evals.judge.voting import Judge
from playhead_proxy.evals.suite_keys import COMMAND_KEYS, BaselineTable, CaseTable, SuiteTable, TrialKeys
from playhead_proxy.evals.variant import Variant, check_endpoint
from playhead_proxy.launch.inbound import Inbound
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json
from playhead_proxy.session.options import resolve
from playhead_proxy.wire.steering import SETTINGS, Steering


@dataclass(frozen=True, slots=True)
class Command:
    words: tuple[str, ...]
    cwd: Path
    files: tuple[str, ...]
    options: Mapping[str, object]
    """The case gives these values to replay options. They have been checked."""


class Case(CaseTable, frozen=True, kw_only=True):
    """A case has its table's keys, with those that it inherits, and what was read from them."""

    subject: int | Command
    """This is the number of the step to resend, or the agent to run."""
    graders: tuple[Check, ...]
    written: str
    """This is the case's table as JSON, without `TrialKeys`. A resumed evaluation notices a change by it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite:
    file: Path
    cases: tuple[Case, ...]
    variants: tuple[Variant, ...]
    """The baseline comes first."""
    judge: Judge | None
    k: int
    table: SuiteTable

    def with_flags(self, names: Sequence[str], repeat: int | None, limits: Mapping[str, int | None]) -> "Suite":
        """Keeps only the named cases, if any are named, and puts each value that was given in place of the file's."""
        known = [case.name for case in self.cases]
        if unknown := [name for name in names if name not in known]:
            raise PlayheadError(f"{self.file} has no case {unknown[0]!r}. It has: {', '.join(map(repr, known))}")
        chosen = (case for case in self.cases if case.name in (names or known))
        cases = (structs.replace(case, repeat=repeat or case.repeat) for case in chosen)
        given = {key: value for key, value in limits.items() if value}
        table = structs.replace(self.table, **given)
        return replace(self, cases=tuple(cases), k=min(self.k, repeat or self.k), table=table)

    def with_keys_declared(self, rules: Rules) -> Rules:
        """Declares each variable that holds a key as a secret, whatever its name."""
        named = [*(each.key_variable for each in self.variants), self.judge.table.api_key_env if self.judge else None]
        return replace(rules, secrets=replace(rules.secrets, env=(*rules.secrets.env, *filter(None, named))))


def load(file: Path) -> Suite:
    text, document = tomlfile.read(file)
    try:
        return _suite(file, document)
    except ConfigError as error:
        raise tomlfile.located(error, file, text) from None


def _suite(file: Path, document: Mapping[str, Any]) -> Suite:
    top, folder = convert(document, SuiteTable), file.parent
    with at("judge"):
        judge = Judge.load(top.judge, folder) if top.judge else None
    if not top.case and not (judge and judge.examples):
        raise ConfigError((), "there is no [[case]] in it")
    cases: list[Case] = []
    for index, case in enumerate(top.case):
        written = document["case"][index]
        inherited = {key: getattr(top, key) for key in TrialKeys.__struct_fields__ if key not in written}
        with at("case", index):
            _check_name(case.name, cases)
            cases.append(_case(structs.replace(case, **inherited), written, folder, judge))
    with at("baseline"):
        variants = [_variant(top.baseline, Variant(), folder)]
    for index, variant in enumerate(top.variant):
        with at("variant", index):
            _check_name(variant.name, variants)
            variants.append(_variant(variant, replace(variants[0], name=variant.name), folder))
    k = top.k or min([3, *(case.repeat for case in cases)])
    return Suite(file=file, cases=tuple(cases), variants=tuple(variants), judge=judge, k=k, table=top)


def _check_name(name: str, earlier: Sequence[Case | Variant]) -> None:
    if any(each.name == name for each in earlier):
        raise ConfigError(("name",), f"the name {name!r} is taken")


def _case(case: CaseTable, written: Mapping[str, object], folder: Path, judge: Judge | None) -> Case:
    if (case.step is None) == (case.command is None):
        raise ConfigError(("command",) if case.step else (), "it needs either a step to resend or a command to run")
    if case.step and (misplaced := [key for key in COMMAND_KEYS if key in written]):
        raise ConfigError((misplaced[0],), "it is for a case with a command")
    with at("checks"):
        checks = tuple(parse_check(text, folder, judge.rubrics if judge else None) for text in listed(case.checks))
        if not checks:
            raise ValueError("it needs checks, or every trial would pass")
    # A file beside the suite comes before a run of that name in the store.
    beside = folder / case.run
    case = structs.replace(case, run=str(beside.absolute())) if os.path.isfile(beside) else case
    own = json.dumps({key: written[key] for key in written.keys() - TrialKeys.__struct_fields__}, sort_keys=True)
    return Case(**structs.asdict(case), subject=case.step or _command(case, folder), graders=checks, written=own)


def _command(case: CaseTable, folder: Path) -> Command:
    with at("command"):
        words = tuple(shlex.split(case.command)) if isinstance(case.command, str) else case.command
        if not words or not words[0]:
            raise ValueError('it must be a list, as in ["python", "agent.py"]')
    cwd = (folder / case.cwd).absolute()
    if not os.path.isdir(cwd):
        raise ConfigError(("cwd",), f"there is no folder {cwd}")
    stubs = {selector: folder.absolute() / name for selector, name in case.stub.items()}
    options = {"stub": stubs, "live": case.live, "until": case.until, "inbound": case.inbound}
    for key, value in options.items():
        with at(key):
            checked = resolve(ReplayOptions().with_values({key: value}, Where.REPLAY), Rules())
            if checked.inbound:
                Inbound.parse(checked.inbound, (), checked.inbound_timeout)
    return Command(words, cwd, listed(case.files), options)


def _variant(table: BaselineTable, base: Variant, folder: Path) -> Variant:
    system = table.system
    if table.system_file:
        with at("system_file"):
            if system is not None:
                raise ValueError("give either system or system_file")
            system = text_of(folder / table.system_file).removesuffix("\n")
    settings: dict[str, Json] = {name: value for name in SETTINGS if (value := getattr(table, name)) is not None}
    if table.stop is not None:
        settings["stop"] = list(listed(table.stop))
    body = dict(table.body)
    for name, value in body.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(("body", name), "JSON has no such value; put a date or a time between quotes") from None
    for name in listed(table.unset):
        (settings if name in SETTINGS else body)[name] = None
    with at("endpoint"):
        endpoint = check_endpoint(table.endpoint) if table.endpoint else base.endpoint
    return replace(
        base,
        steering=Steering(
            system=base.steering.system if system is None else system,
            model=table.model or base.steering.model,
            settings={**base.steering.settings, **settings},
            body={**base.steering.body, **body},
        ),
        endpoint=endpoint,
        # A key that was named for one endpoint is not for another.
        key_variable=table.api_key_env or (None if table.endpoint else base.key_variable),
        accept_finish=base.accept_finish if table.accept_finish is None else listed(table.accept_finish),
    )
