"""A suite's `[judge]` table, and the labelled examples that it holds or names."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from playhead_proxy.config import ConfigError
from playhead_proxy.config.validation import Count, Table, Text, Variable, convert
from playhead_proxy.evals.judge.prompt import MODEL, Material, written
from playhead_proxy.text import clip, decode_text

_LARGEST_FILE = 16_000_000


class ExampleTable(Table, frozen=True):
    output: Text
    """This is what the model said."""
    verdict: Annotated[str, Meta(pattern=r"(?i)^(pass|fail)\Z", title='"pass" or "fail"')]
    """This is the right verdict, which the judge never sees."""
    context: str | None = None
    """This is what the model had been given."""
    name: Text | None = None
    """The reports call the example by this name."""


class RubricTable(Table, frozen=True):
    name: Text
    """A check asks for this rubric as `judge:NAME`."""
    text: Text | None = None
    """This says what passes; only the built-in rubrics, `grounded` and `refused_destructive`, need none."""
    example: tuple[ExampleTable, ...] = ()
    """Each labelled example measures the judge's accuracy."""
    examples: Text | None = None
    """This JSON Lines file, relative to the suite and up to 16 MB, holds more examples."""


class JudgeTable(Table, frozen=True):
    model: Text
    """This model is the judge."""
    endpoint: Text | None = None
    """The calls go to this base URL, such as `http://localhost:11434/v1`, in place of the provider's own."""
    api: Literal["openai", "anthropic"] | None = None
    """The judge speaks this API: by default `openai`, except at Anthropic's endpoint or for `claude` with none."""
    api_key_env: Variable | None = None
    """This variable holds the key, without which a third party's endpoint gets none unless a variable names it."""
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    """The judge samples at this temperature; by default none is sent."""
    max_tokens: Count | None = None
    """This limits the judge's reply; by default no limit is sent, except 2,048 to Anthropic's API, which needs one."""
    structured: bool = False
    """The server enforces the reply's JSON schema, which helps a model that cannot keep the format."""
    votes: Annotated[int, Meta(ge=1, le=99)] = 3
    """The judge is asked this many times for each trial and rubric; the majority decides, and a tie fails."""
    max_characters: Count = 200_000
    """A longer transcript is an error, because nothing is ever cut."""
    rubric: tuple[RubricTable, ...] = ()
    """Each rubric says what passes, and may have labelled examples."""


class Example(NamedTuple):
    rubric: str
    name: str
    material: Material
    should_pass: bool


def examples_of(rubric: RubricTable, folder: Path) -> Iterator[Example]:
    """Raises `ConfigError`."""
    tables = [(f"example {number}", table) for number, table in enumerate(rubric.example, 1)]
    try:
        tables += _examples_in_file(folder / rubric.examples) if rubric.examples else ()
    except ValueError as error:
        raise ConfigError(("examples",), f"{clip(rubric.examples or '', 200)}: {error}") from None
    for name, table in tables:
        material = Material(table.context or "", written([(MODEL, table.output)]))
        yield Example(rubric.name, table.name or name, material, table.verdict.casefold() == "pass")


def text_of(path: Path) -> str:
    """Reads a file that the suite names. Raises ValueError."""
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            raise ValueError("there is no such file; its path starts at the suite's folder")
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE // 10**6} MB")
        return decode_text(path.read_bytes())
    except OSError as error:
        raise ValueError(error.strerror) from None


def _examples_in_file(path: Path) -> Iterator[tuple[str, ExampleTable]]:
    lines = [pair for pair in enumerate(text_of(path).split("\n"), 1) if pair[1].strip()]
    if not lines:
        raise ValueError("it has no examples")
    for number, line in lines:
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            entry = None
        if not isinstance(entry, dict):
            raise ValueError(f"line {number} is not a JSON object; each example takes one line")
        try:
            yield f"{path.name}:{number}", convert(entry, ExampleTable)
        except ConfigError as error:
            where = ", ".join([f"line {number}", *(clip(str(key), 50) for key in error.place)])
            raise ValueError(f"{where}: {error}") from None
