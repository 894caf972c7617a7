"""The keys of playhead.toml. The docstring under each is its entry in the manual."""

import sys
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from playhead_proxy.config.validation import Key, Table, describe

# Unlike a name, a pattern may be nothing but white space.
type _Text = Annotated[str, Meta(min_length=1, title="a string that is not empty")]
type _Texts = Annotated[tuple[_Text, ...] | _Text, Meta(title="a list of strings that are not empty")]


class VolatileRule(Table, frozen=True):
    path: _Text = ""
    """The value at this path, such as `body.metadata.build`, may differ or be missing."""
    pattern: _Text = ""
    """The groups of this regular expression, or else its whole match, may differ; with a `path`, only below that."""
    step: _Text = ""
    """The rule holds only in the steps that this selector names."""


class AliasRule(Table, frozen=True):
    recorded: _Text
    """This is the `HOST` or `HOST:PORT` in the recording."""
    now: _Text
    """This is the `HOST` or `HOST:PORT` that the agent calls today."""


class StepRule(Table, frozen=True):
    step: _Text
    """This selects the steps: a name, in which `*` stands for anything, or `host:NAME[:PORT]` or `kind:KIND`."""


class SecretsTable(Table, frozen=True):
    env: _Texts = ()
    """The values of these environment variables are secrets."""
    headers: _Texts = ()
    """The values of these headers are secrets."""
    fields: _Texts = ()
    """The values of these fields, in JSON, forms and queries, are secrets."""
    patterns: _Texts = ()
    """The first group of each regular expression, or else its whole match, is a secret."""
    keep: _Texts = ()
    """These variables, headers or fields only look secret, and are stored as they are."""


class RulesTable(Table, frozen=True):
    """These keys also travel in an exported fixture."""

    volatile: tuple[VolatileRule, ...] = ()
    """Each rule names a value that may differ between the recording and a replay, by a path, a pattern or both."""
    alias: tuple[AliasRule, ...] = ()
    """Each rule gives a recorded host another name."""
    ignore: tuple[StepRule, ...] = ()
    """These steps are never a miss and never unplayed."""
    mutates: tuple[StepRule, ...] = ()
    """These steps change something, so they must keep their place in the order."""
    read_only: tuple[StepRule, ...] = ()
    """These steps only read: they are exceptions to `mutates`, and a broad `--live` or `--on-miss live` sends them."""
    secrets: SecretsTable = SecretsTable()
    """This table adds to what is redacted anyway."""
    ignore_telemetry: bool = True
    """Traffic to well-known tracing and analytics services is ignored."""


class SettingsTable(RulesTable, frozen=True):
    """Each of these keys gives the default of the flag with the same name."""

    store: Annotated[str, Meta(title="the name of a folder")] = ".playhead"
    """Runs are kept in this folder, which is relative to the settings file."""
    remote: Annotated[str, Meta(title='a URL, as in "s3://bucket/prefix"')] = ""
    """Runs are pushed to this object storage, and pulled from it."""
    pace: Annotated[float, Meta(ge=0, le=sys.float_info.max, title="a number, 0 or more")] = 0
    """A replay multiplies the recorded delays by this: 1 is real time, and 0 is no delay."""
    exact: bool = False
    """A replay accepts no difference, not even a clock or a fresh id."""
    partial: bool = False
    """Steps that the agent never asks for do not count as a divergence."""
    tolerate: Annotated[tuple[str, ...], Meta(title='a list, as in ["system"]')] = ()
    """A model call is served although these parts of it have changed."""
    boundaries: Annotated[tuple[str, ...], Meta(title='a list, as in ["tools:place_order"]')] = ()
    """These Python functions, each given as `MODULE:FUNCTION[=KIND]`, are treated as boundaries."""
    clock: Literal["recorded", "real"] = "real"
    """A replayed agent's clock shows the time of the recording, or the real time."""
    allow: Annotated[tuple[str, ...], Meta(title='a list, as in ["localhost:5432"]')] = ()
    """A replayed agent may reach these addresses or Unix sockets."""
    write: Annotated[tuple[_Text, ...], Meta(title='a list, as in ["junit.xml"]')] = ()
    """A replayed agent may really write these files or folders, which are relative to the settings file."""
    isolation: Literal["auto", "guard"] = "auto"
    """With `guard`, a replay does without a network namespace, which is weaker."""
    require_isolation: bool = False
    """A replay refuses to run without a network namespace and a file sandbox."""


def settings_keys() -> Iterator[Key]:
    """Yields every key of the file, for the manual."""
    return describe(SettingsTable)
