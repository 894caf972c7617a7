"""Redacted text as matching reads it, where a credential has one spelling whatever its shape."""

from bisect import bisect
from collections.abc import Iterator

from playhead_proxy.redact import base64_runs, placeholders
from playhead_proxy.wire.edits import Edit, apply, disjoint

_SHORTEST_IN_BASE64 = 20


def comparable(text: str) -> str:
    """Each placeholder is in its plain form, and base64 that holds one is decoded."""
    if len(text) < _SHORTEST_IN_BASE64 and not placeholders.is_marked(text):
        return text
    data = text.encode(errors="surrogatepass")
    edits = [Edit(each.start, each.end, each.plain(data)) for each in placeholders.find(data)]
    borders = [border for edit in edits for border in (edit.start, edit.end)]
    for run in base64_runs.marked_runs(data):
        is_in_a_placeholder = bisect(borders, run.start) % 2
        if run.content and not is_in_a_placeholder:
            content = placeholders.plain(run.content).decode("latin-1")
            edits.append(Edit(run.start, run.end, f"base64({content})".encode()))
    return apply(data, disjoint(edits)).decode(errors="surrogatepass") if edits else text


def credential_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where the placeholders of credentials are in a part of a comparable text. Doubtful values are ordinary text."""
    if text.find(placeholders.PLACEHOLDER, start, end) >= 0:
        found = placeholders.find(text[start:end].encode("ascii", "replace"))
        yield from ((start + each.start, start + each.end) for each in found if not each.is_doubtful)
