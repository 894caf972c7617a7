"""Writes the manual's reference of commands and settings from the code. `make reference` runs it.

Each page keeps its own introduction, down to `MARKER`. What follows comes from the commands' help and from the
declarations of the keys, so that is where a text is mended.
"""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import click
import msgspec

from playhead_proxy.cli import playhead
from playhead_proxy.config.keys import SettingsTable
from playhead_proxy.config.replay_options import SETTINGS
from playhead_proxy.config.validation import Table, allowed, inner_table
from playhead_proxy.evals.suite_keys import SuiteTable

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARKER = "<!-- `make reference` writes the rest of this page from the code. -->"
# An option that several commands share is described at the first of them, so the main commands come first.
FIRST_COMMANDS = ("record", "replay")


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    """The name starts with those of the tables around it, as in `volatile.path`."""
    allowed: str
    default: str
    """This is TOML, or `required`. It is empty if the key is simply unset by default."""
    description: str


def pages() -> dict[Path, str]:
    """Returns the text that each page should have."""
    generated = {FOLDER / "commands.md": commands(), FOLDER / "settings.md": settings()}
    return {
        page: "\n\n".join([page.read_text().partition(MARKER)[0] + MARKER, *paragraphs]) + "\n"
        for page, paragraphs in generated.items()
    }


def commands() -> Iterator[str]:
    root = click.Context(playhead, info_name="playhead")
    yield "## Options before the command"
    yield table(("Option", "Meaning"), options(root))
    described_at: dict[tuple[str, str], str] = {}
    for name in dict.fromkeys([*FIRST_COMMANDS, *playhead.list_commands(root)]):
        command = playhead.commands[name]
        context = click.Context(command, root, name, **command.context_settings)
        yield f"## {name}"
        yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
        yield " ".join(inspect.cleandoc(command.help or "").split())
        own, shared = [], dict[str, list[str]]()
        for row in options(context, leave_out="--store"):
            first = described_at.setdefault(row, name)
            if first == name:
                own.append(row)
            else:
                shared.setdefault(first, []).append(row[0].strip("`").split()[0])
        if own:
            yield table(("Option", "Meaning"), own)
        for first, flags in shared.items():
            listed = ", ".join(f"`{flag}`" for flag in flags)
            yield f"It takes {listed} as [{first}](#{first}) does."


def options(context: click.Context, leave_out: str = "") -> Iterator[tuple[str, str]]:
    for option in context.command.params:
        if not isinstance(option, click.Option) or leave_out in option.opts:
            continue
        if record := option.get_help_record(context):
            usage, meaning = record
            # The brackets that click puts around defaults and ranges would be read as links.
            meaning = re.sub(r" *\[((?:default|required|[\d<=.]*x[<>])[^]]*)\]", r" (\1)", meaning)
            variable = f" Variable: `{option.envvar}`." if option.envvar else ""
            yield f"`{usage.replace('|', '/')}`", meaning.replace("<", "&lt;") + variable


def settings() -> Iterator[str]:
    yield "## Keys of the settings"
    yield keys(describe(SettingsTable))
    yield "## Keys of a suite"
    yield "These are the keys of the file that [`playhead eval`](../guides/evals.md) reads."
    yield keys(describe(SuiteTable))


def describe(table: type[Table], prefix: str = "") -> Iterator[Key]:
    """Yields every key of the table, and of the tables inside it."""
    descriptions = docstrings(table)
    for field in msgspec.structs.fields(table):
        kind = msgspec.inspect.type_info(field.type)
        is_unset = field.default in (None, "", (), msgspec.NODEFAULT) or isinstance(field.default, Table)
        default = "required" if field.required else "" if is_unset else json.dumps(field.default)
        yield Key(prefix + field.name, allowed(kind), default, descriptions[field.name])
        if inner := inner_table(kind):
            yield from describe(inner, f"{prefix}{field.name}.")


def docstrings(table: type[Table]) -> dict[str, str]:
    """Reads the fields' docstrings from the source, because Python does not keep them."""
    if table is SettingsTable:  # It is made from the replay options, and has no source.
        helps = {name: option.help.partition("  [default")[0] for name, option in SETTINGS.items()}
        return docstrings(table.__base__) | helps
    found = {}
    for each in (base for base in reversed(table.__mro__) if issubclass(base, Table)):
        (definition,) = ast.parse(inspect.getsource(each)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


def keys(listed: Iterable[Key]) -> str:
    """Keys that differ only in their table, as `baseline.model` and `variant.model` do, share a row."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for key in listed:
        value = re.sub(r" that (is|are) not empty", "", key.allowed)
        if key.default:
            value += "; required" if key.default == "required" else f"; default `{key.default}`"
        rows.setdefault((key.name.rpartition(".")[2], value, key.description), []).append(f"`{key.name}`")
    return table(("Key", "Value", "Meaning"), ((", ".join(names), *rest) for (_, *rest), names in rows.items()))


def table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ("---",) * len(head), *rows))


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
