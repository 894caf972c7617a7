"""Evens out a secret that only one side of a comparison has had redacted.

The recording may have known a value from its environment, or from later traffic, that the replay meets in a file. Or
the replay has a dummy where the recording has an ordinary word, which is not searched for in prose. The text around a
placeholder says what stands in its place on the other side, and its identity says whether that is the same value.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from urllib.parse import unquote_to_bytes

from playhead_proxy.match.evidence import GeneratedIds
from playhead_proxy.model import Call, Request, Step
from playhead_proxy.redact import Redactor, heuristics, identities, is_credential_header, placeholders, spellings
from playhead_proxy.redact.placeholders import may_be_the_same

MAX_STEPS = 8
"""An input is held against this many recorded steps."""

_CONTEXTS = ((24, 8), (4, 1))
"""Bytes before and after. The short one is for a placeholder that stands near a clock or a fresh id."""
_MAX_PLACES = 512
_MAX_CANDIDATES = 64
_MAX_VALUE_BYTES = 8192
_RANDOM_END = 16


def has_placeholders(step: Step) -> bool:
    """Credential headers do not count, since nearly every request has one."""
    texts = (text for name, text in _texts(step).items() if not (name.endswith(":") and is_credential_header(name)))
    return any(map(placeholders.has_placeholder, texts))


def evened(step: Step, recorded: Step, redactor: Redactor, made: GeneratedIds) -> tuple[Step, list[bytes]]:
    """Returns the step with each such value spelt as the recorded step has it, and the secrets that this revealed."""
    texts, theirs = _texts(step), _texts(recorded)
    secrets: list[bytes] = []
    for name in texts.keys() & theirs.keys():
        texts[name], more = evened_text(texts[name], theirs[name], redactor, made)
        secrets += more
    return _with_texts(step, texts), secrets


def evened_text(new: bytes, old: bytes, redactor: Redactor, made: GeneratedIds) -> tuple[bytes, list[bytes]]:
    """`made` is what the agent has been seen to generate. A token of its own making differs from run to run."""
    secrets: list[bytes] = []
    if new == old:
        return new, secrets
    for left, found, right, clear in list(_in_the_clear(old, new)):
        value = redactor.original(clear) or clear
        # Format 1 has bare placeholders, and has one for an ordinary word too.
        secret = _verified(value, found.identity) if found.identity else value if redactor.knows(value) else b""
        if secret:
            secrets.append(secret)
            new = new.replace(left + clear + right, left + old[found.start : found.end] + right)
        elif heuristics.is_searchable(value) and (
            _is_generated(value, made) or (len(left) > _CONTEXTS[1][0] and _may_be(value, found.identity))
        ):
            secrets.append(value)
            new = new.replace(left + clear + right, left + placeholders.dummy(value) + right)
    for left, found, right, clear in _in_the_clear(before := new, old):
        was_left_alone = heuristics.is_word(heuristics.Password(clear)) or not heuristics.is_searchable(clear)
        if _verified(clear, found.identity) or (was_left_alone and _may_be(clear, found.identity)):
            new = new.replace(left + before[found.start : found.end] + right, left + clear + right)
    return new, secrets


def _is_generated(value: bytes, made: GeneratedIds) -> bool:
    """A token often has a constant prefix."""
    text = value.decode("latin-1")
    return text in made.draws or text[-_RANDOM_END:] in made.draws


def _in_the_clear(redacted: bytes, other: bytes) -> Iterator[tuple[bytes, placeholders.FoundPlaceholder, bytes, bytes]]:
    """Yields each placeholder with the text around it, and what `other` may have between the same two."""
    every = [each for each in placeholders.find(redacted) if not each.is_doubtful][-_MAX_PLACES:]
    floors, ceilings = [0, *(each.end for each in every)], [*(each.start for each in every[1:]), len(redacted)]
    for found, floor, ceiling in zip(every, floors, ceilings, strict=False):
        for before, after in _CONTEXTS:
            left = redacted[max(floor, found.start - before) : found.start]
            right = redacted[found.end : min(ceiling, found.end + after)]
            candidates = list(islice(_between(other, left, right), _MAX_CANDIDATES))
            for clear in dict.fromkeys(candidates):
                if clear and (not placeholders.has_placeholder(clear) or placeholders.TAGGED.fullmatch(clear)):
                    yield left, found, right, clear
            if candidates:
                break


def _between(data: bytes, left: bytes, right: bytes) -> Iterator[bytes]:
    start = data.find(left)
    while start >= 0:
        begin = start + len(left)
        end = data.find(right, begin + 1, begin + _MAX_VALUE_BYTES) if right else len(data)
        yield data[begin:end] if 0 <= end - begin <= _MAX_VALUE_BYTES else b""
        start = data.find(left, begin) if left else -1


def _verified(spelling: bytes, identity: str) -> bytes:
    """Returns the value that is spelt so, if it has this identity."""
    values = (spelling, spellings.unescape(spelling), spellings.unescape(spelling, 1), unquote_to_bytes(spelling))
    return next((value for value in dict.fromkeys(values) if identity == _identity_of(value)), b"")


def _may_be(value: bytes, identity: str) -> bool:
    """This is all that can be told of a value that a person made up, in a run from another machine."""
    return bool(identity) and len(value.split()) == 1 and may_be_the_same(identity, _identity_of(value))


def _identity_of(value: bytes) -> str:
    return next(iter(identities(placeholders.placeholder(value).decode("latin-1"))), "?")


def _texts(step: Step) -> dict[str, bytes]:
    """A header's text is under its name and a colon."""
    given = step.input
    if isinstance(given, Call):
        return {"body": json.dumps(given.arguments).encode()}
    headers = {f"{name.lower()}:": value.encode("latin-1", "replace") for name, value in given.headers}
    return {"target": given.target.encode("latin-1", "replace"), "body": given.body, **headers}


def _with_texts(step: Step, texts: dict[str, bytes]) -> Step:
    given, before = step.input, _texts(step)
    if texts == before:
        return step
    if isinstance(given, Request):
        changed = {name: text.decode("latin-1") for name, text in texts.items() if text != before[name]}
        headers = tuple((name, changed.get(f"{name.lower()}:", value)) for name, value in given.headers)
        target = changed.get("target", given.target)
        return replace(step, input=replace(given, target=target, headers=headers, body=texts["body"]))
    try:
        return replace(step, input=Call(json.loads(texts["body"])))
    except ValueError:
        return step
