"""The keys of playhead.toml. The docstring under each is its entry in the manual.

The file also takes the replay options that `replay_options` marks as settings, and their keys are made from there.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct

from playhead_proxy.config.replay_options import SETTINGS, Option
from playhead_proxy.config.validation import Table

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


class _OwnKeys(RulesTable, frozen=True):
    store: Annotated[str, Meta(title="the name of a folder")] = ".playhead"
    """Runs are kept in this folder, which is relative to the settings file."""
    remote: Annotated[str, Meta(title='a URL, as in "s3://bucket/prefix"')] = ""
    """Runs are pushed to this object storage, and pulled from it."""


def _type_of(option: Option) -> Any:
    """A file has typed values, unlike a flag. So the type is checked here, before the option parses the value."""
    if option.choices:
        return Literal[option.choices]
    return tuple[str, ...] if option.default == () else type(option.default)


SettingsTable: Any = defstruct(
    "SettingsTable", [(name, _type_of(option), option.default) for name, option in SETTINGS.items()], bases=(_OwnKeys,)
)
