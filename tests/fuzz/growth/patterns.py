"""Pumps each of the product's regular expressions."""

from collections.abc import Iterator

from tests.fuzz.growth.census import Use
from tests.fuzz.growth.pumps import pumps
from tests.fuzz.growth.timing import steep

# By file and name, the patterns that never meet a long text, and why.
_BOUNDED = {
    ("evals/blame/spans.py", "_TOKEN"): "the search ends at the first quote that is not closed",
    ("formats/foreign/messages.py", "_MASK"): "a value of at most 100 characters",
    ("redact/scrub/finding.py", "_LOCAL"): "the 64 characters before an @",
    ("match/explain.py", "_NAME_BEFORE"): "the 80 characters before a slot",
    ("match/difference.py", "_anchors"): "30 characters on either side of a change",
    ("match/difference.py", "_finds_only_changes"): "one search, which starts 30 characters before a change",
    ("match/clocks.py", "_VARYING"): "a time of at most 300 characters",
    ("match/explain.py", "_PYTEST_FOLDER"): "the 80 characters before a slot",
    ("match/explain.py", "_SAYS_NOW"): "the 80 characters before a slot",
    ("match/explain.py", "_NAMED_IN_TEXT"): "the 80 characters before a slot",
    ("redact/fields.py", "_AFTER_REDIS"): "the 256 bytes before a name",
    ("redact/fields.py", "_STARTS_A_COMMAND"): "the 200 bytes before a name",
    ("redact/fields.py", "_ONLY_PROMPTS"): "the 200 bytes before a name",
    ("redact/placeholders.py", "_PIECE"): "a secret's first 512 bytes",
    ("wire/providers/__init__.py", "<module>"): "a host's last 253 characters",
    ("wire/providers/__init__.py", "_MODEL_IN_PATH"): "a path's last 2,000 characters",
    ("wire/providers/__init__.py", "_routes"): "a path's last 2,000 characters",
}
# In a table whose file also searches, but only ever matched against a whole secret.
_WHOLE_JWT = rb"eyJ[\w-]++\.[\w-]++\.[\w-]*+"


def stale(uses: list[Use]) -> list[str]:
    """The exemptions that name no pattern, as after a file has moved."""
    names = {(use.file, use.name) for use in uses}
    return [f"{file} has no pattern {name}; correct _BOUNDED" for file, name in _BOUNDED if (file, name) not in names]


def faults(use: Use) -> Iterator[str]:
    if (use.file, use.name) in _BOUNDED or (use.pattern.pattern, use.method) == (_WHOLE_JWT, "search"):
        return
    apply = use.pattern.findall if use.method == "search" else getattr(use.pattern, use.method)
    is_binary = isinstance(use.pattern.pattern, bytes)
    tries = pumps(use.pattern, min(80 + 3 * len(use.pattern.pattern), 400))
    for found in steep(lambda text: apply(text.encode("latin-1", "replace") if is_binary else text), tries, 600, 2)[:1]:
        yield f"{use.file} {use.name} {use.method} {use.pattern.pattern[:100]!r}\n    {found}"
