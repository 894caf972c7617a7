"""A suite's `[judge]` table.

A rubric's labelled examples, from the suite and from a JSON Lines file.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from playhead_proxy.config.rules import ConfigError, Table
from playhead_proxy.config.validation import Fields
from playhead_proxy.evals.judge.prompt import BUILT_IN, Example, Material, Rubric
from playhead_proxy.evals.judge.transcript import MODEL, written
from playhead_proxy.evals.judge.voting import APIS, Judge, JudgeEndpoint
from playhead_proxy.evals.variant import check_endpoint
from playhead_proxy.text import clip, decode_text
from playhead_proxy.wire.providers import provider_at

_KEYS = (
    *("model", "endpoint", "api", "api_key_env", "temperature", "max_tokens", "structured"),
    *("votes", "max_characters", "rubric"),
)
_RUBRIC_KEYS = ("name", "text", "example", "examples")
_VOTES = 3
_MAX_CHARACTERS = 200_000


def parse(table: Table, folder: Path) -> Judge:
    """Files are looked for from `folder`. Raises `BadRule`, with a place inside `table`."""
    fields = Fields(table, folder)
    fields.only(_KEYS)
    model = fields.needed("model")
    declared: dict[str, Rubric] = {}
    examples: list[Example] = []
    for entry in fields.each("rubric", "judge."):
        entry.only(_RUBRIC_KEYS)
        name = entry.needed("name")
        if name in declared:
            raise entry.wrong("name", "another rubric has this name")
        if not (text := entry.text("text") or BUILT_IN.get(name)):
            raise entry.wrong("text", f"it needs a text that says what passes; only {' and '.join(BUILT_IN)} have one")
        declared[name] = Rubric(name, text.strip())
        examples += examples_of(name, entry)
    return Judge(
        model=model,
        endpoint=_endpoint(fields, model),
        rubrics={name: Rubric(name, text) for name, text in BUILT_IN.items()} | declared,
        examples=tuple(examples),
        votes=fields.whole("votes", _VOTES, 99),
        max_characters=fields.whole("max_characters", _MAX_CHARACTERS),
    )


def _endpoint(fields: Fields, model: str) -> JudgeEndpoint:
    if url := fields.text("endpoint"):
        parts = urlsplit(fields.converted("endpoint", lambda: check_endpoint(url)))
        is_anthropic = provider_at(parts.hostname or "") == "anthropic" or parts.path.endswith("/v1/messages")
    else:
        is_anthropic = model.startswith("claude")
    api = fields.text("api") or ("anthropic" if is_anthropic else "openai")
    if api not in APIS:
        raise fields.wrong("api", 'it must be "openai" or "anthropic"')
    return JudgeEndpoint(
        api=api,
        url=url,
        key_variable=fields.variable("api_key_env"),
        temperature=fields.number("temperature", 0, 2) if "temperature" in fields else None,
        max_tokens=fields.whole("max_tokens", 1) if "max_tokens" in fields else None,
        is_structured=fields.switch("structured"),
    )


_EXAMPLE_KEYS = ("name", "context", "output", "verdict")
_LARGEST_FILE = 16_000_000


def examples_of(rubric: str, table: Fields) -> Iterator[Example]:
    """Raises `ConfigError`."""
    for number, entry in enumerate(table.each("example", "judge.rubric."), 1):
        yield _example(rubric, entry, f"example {number}")
    if name := table.text("examples"):
        try:
            yield from _in_file(rubric, table.folder / name)
        except (OSError, ValueError) as error:
            problem = error.strerror if isinstance(error, OSError) else error
            raise table.wrong("examples", f"{clip(name, 200)}: {problem}") from None


def _in_file(rubric: str, path: Path) -> Iterator[Example]:
    # Opening a pipe would wait for ever.
    if not path.is_file():
        raise ValueError("there is no such file; its path starts at the suite's folder")
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"it is larger than {_LARGEST_FILE // 10**6} MB")
    lines = [pair for pair in enumerate(decode_text(path.read_bytes()).split("\n"), 1) if pair[1].strip()]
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
            yield _example(rubric, Fields(entry, path.parent), f"{path.name}:{number}")
        except ConfigError as error:
            where = ", ".join([f"line {number}", *(clip(str(key), 50) for key in error.place)])
            raise ValueError(f"{where}: {error}") from None


def _example(rubric: str, entry: Fields, default_name: str) -> Example:
    entry.only(_EXAMPLE_KEYS)
    context = entry.text("context", may_be_empty=True) or ""
    behaviour = written([(MODEL, entry.needed("output"))])
    if (verdict := str(entry.table.get("verdict")).casefold()) not in ("pass", "fail"):
        raise entry.wrong("verdict", 'the verdict must be "pass" or "fail"')
    name = entry.text("name") or default_name
    return Example(rubric, name, Material(context, behaviour), verdict == "pass")
