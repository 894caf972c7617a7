"""Prints styled lines, messages and JSON. Colour is left out for a pipe and under NO_COLOR."""

import json
import os
import shutil
import sys
import textwrap
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from playhead_proxy.model import Run, Status
from playhead_proxy.text import clip, count, printable

if TYPE_CHECKING:
    from playhead_proxy.match.difference import Excerpt

_STYLES: dict[str, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "error": {"fg": "red", "bold": True},
    "told": {"fg": "blue"},
    "said": {"fg": "magenta"},
    "decided": {"fg": "magenta", "bold": True},
    "marked": {"reverse": True},
}
STATUS_STYLES = {Status.COMPLETE: "good", Status.RECORDING: "told", Status.INTERRUPTED: "warning"}
_MOST_LINES = 4
_LABEL = 10


@dataclass(frozen=True, slots=True)
class Styled:
    text: str
    style: str = "plain"


def say(message: str) -> None:
    click.echo(f"playhead: {printable(message)}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def line(*parts: str | Styled) -> None:
    pieces = [Styled(part) if isinstance(part, str) else part for part in parts]
    text = "".join(_coloured(printable(piece.text), piece.style) for piece in pieces if piece.text).rstrip(" ")
    encoding = getattr(sys.stdout, "encoding", None) or "ascii"
    colour = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), color=colour)


def _coloured(text: str, style: str) -> str:
    return text if style == "plain" else click.style(text, **_STYLES[style])


def block(indent: int, label: str | Styled, text: str, style: str = "plain", *, full: bool = True) -> None:
    """Prints a labelled text, wrapped under itself. Unless `full`, a long one keeps its start and its end."""
    label = Styled(label, "faint") if isinstance(label, str) else label
    width = max(40, shutil.get_terminal_size((160, 24)).columns - indent - _LABEL - 1)
    room = _MOST_LINES * width
    if not full:
        text = " ".join(text.split())
        if len(text) > room:
            head, tail = text[: room * 5 // 8], text[-room // 4 :]
            text = f"{head} … {count(len(text) - len(head) - len(tail), 'more character')} … {tail}"
    paragraphs = [printable(each.expandtabs(4)) for each in text.replace("\r\n", "\n").split("\n")]
    # Through a pipe, a line stays whole for grep.
    wraps = bool(sys.stdout and sys.stdout.isatty()) and len(text) < 100_000
    for each in paragraphs:
        for row in textwrap.wrap(each, width, break_on_hyphens=False) or [""] if wraps else [each]:
            line(" " * indent, Styled(f"{label.text:{_LABEL}}", label.style), Styled(row, style))
            label = Styled("")


def marked(excerpt: "Excerpt", style: str = "marked") -> list[Styled]:
    return [Styled(excerpt.before), Styled(excerpt.changed, style), Styled(excerpt.after)]


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds // 60:.0f} min {seconds % 60:.0f} s"


def when(run: Run) -> str:
    return datetime.fromtimestamp(run.started).strftime("%Y-%m-%d %H:%M:%S")


def labels_of(run: Run) -> str:
    words = [f"{name}={value}" for name, value in run.labels.items()]
    return " ".join([*words, f"(replay of {run.source})"] if run.source else words)


def named(run: Run) -> str:
    return f"run {run.id} ({clip(run.name, 60)})"
