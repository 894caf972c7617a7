"""The values that steps carry, as evidence of which execution a step belongs to.

A *mark* is a value that two steps do not share by chance: a credential's identity, an id or a phrase. Any other value,
such as `7` or `alice`, is evidence only together with the place where it stands.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from urllib.parse import parse_qsl, unquote

from cachetools import LRUCache, cached

from playhead_proxy.match import clocks
from playhead_proxy.match.answers import handed_out
from playhead_proxy.model import Headers, Request, Response, Step, Value, media_type
from playhead_proxy.redact import PLACEHOLDER, identities
from playhead_proxy.redact.placeholders import is_marked
from playhead_proxy.wire import streams

PATH = "/"
"""The place of a path's segment starts with this, and goes on with the rest of the URL."""
RUN_NAME = "the run's name"
"""The place of that value."""
IDENTITY = f"{PLACEHOLDER.lower()}:"
"""As a value, a credential's identity starts with this."""

_LONGEST, _REMEMBERED_CHARACTERS = 1 << 20, 2 << 20
_SHORTEST_ID, _SHORTEST_PHRASE = 5, 12
_WORD = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"[^\W_]+(?:[-_.@][^\W_]+)*")
_DIGIT = re.compile(r"[\d@]")
_DATE_OR_DECIMAL = re.compile(r"\d{4}-\d\d-\d\d.*|[\d.]*\.\d+z?")
_IMPERSONAL_HEADER = re.compile(
    r"accept.*|.*-(?:version|beta|date|encoding|client)|cache-control|connection|content-.*|date|host|origin|referer"
    r"|sec-.*|user-agent|x-forwarded-.*|x-stainless-.*|amz-sdk-.*"
)
_IMPERSONAL_FIELDS = frozenset(
    {"model", "jsonrpc", "protocolVersion", "system_fingerprint", "$type", "usage", "seed", "budget_tokens"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"}
)
_PEOPLE = "user|customer|account|tenant|member|owner"
_PERSON = re.compile(rf"cookie |(?:header )?[\w-]*(?:{_PEOPLE})|/.*/(?:{_PEOPLE})s?/\*", re.IGNORECASE)
_USER = re.compile(r"(?is)(?:header x-)?(?:user|customer)[_-]?(?:id|name)?|/.*/(?:user|customer)s?/\*.*")


@dataclass(frozen=True)
class Values:
    """Pairs of a place and the value that stands there, in lower case. A credential's identity is a value too."""

    pairs: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Values":
        found = set()
        for place, value in pairs:
            found.add((place, value.strip().lower()))
            found.update((place, IDENTITY + identity) for identity in (identities(value) if is_marked(value) else ()))
        return cls(frozenset(pair for pair in found if pair[1]))

    @classmethod
    def union(cls, parts: Iterable["Values"]) -> "Values":
        return cls(frozenset().union(*(each.pairs for each in parts)))

    @cached_property
    def _texts(self) -> set[str]:
        return {value for _, value in self.pairs}

    @cached_property
    def words(self) -> set[str]:
        """Both `order-88231` and its parts."""
        text = "\n".join(self._texts)
        return {*_WORD.findall(text), *_COMPOUND.findall(text)}

    @cached_property
    def held(self) -> set[str]:
        """Each value whole, and its words."""
        return self._texts | self.words

    @cached_property
    def credentials(self) -> set[str]:
        return {text for text in self._texts if text.startswith(IDENTITY)}

    @cached_property
    def personal(self) -> set[str]:
        """The credentials, the cookies, and the values that stand where a user is named."""
        named = (value for place, value in self.pairs if _PERSON.match(place) and PLACEHOLDER.lower() not in value)
        return self.credentials.union(named)

    @cached_property
    def users(self) -> set[str]:
        """The personal values that name a user even if no other request names another."""
        return {value for place, value in self.pairs if _USER.fullmatch(place) and value != "me"} & self.personal

    @cached_property
    def ids(self) -> set[str]:
        return self.credentials | set(filter(_is_id, self.words))

    @cached_property
    def phrases(self) -> set[str]:
        plain = (_plain(text) for text in self._texts if " " in text and not clocks.looks_like_a_time(text))
        return {text for text in plain if len(text) >= _SHORTEST_PHRASE and PLACEHOLDER.lower() not in text}

    @cached_property
    def _prose(self) -> str:
        return " " + " \n ".join(map(_plain, self._texts)) + " "

    def marks_among(self, phrases: "Phrases") -> set[str]:
        """Its ids, and those of the phrases that stand anywhere in it."""
        likely = (phrase for word in self.words for phrase in phrases.by_rarest_word.get(word, ()))
        return self.ids | {phrase for phrase in likely if f" {phrase} " in self._prose}

    def identities_by_place(self) -> dict[str, str]:
        """For the places that hold one credential."""
        found = [(place, value.removeprefix(IDENTITY)) for place, value in self.pairs if value in self.credentials]
        counts = Counter(place for place, _ in found)
        return {place: identity for place, identity in found if counts[place] == 1}

    def where(self, is_wanted: Callable[[str, str], bool]) -> "Values":
        return Values(frozenset(pair for pair in self.pairs if is_wanted(*pair)))


class Phrases:
    """An index, so that a search for many phrases takes no longer than one for a few."""

    def __init__(self, parts: Iterable[Values]) -> None:
        words = {phrase: set(phrase.split()) for each in parts for phrase in each.phrases}
        counts = Counter(word for some in words.values() for word in some)
        self.by_rarest_word: dict[str, list[str]] = {}
        for phrase, some in words.items():
            self.by_rarest_word.setdefault(min(some, key=counts.__getitem__), []).append(phrase)


def _is_id(word: str) -> bool:
    if len(word) < _SHORTEST_ID or not _DIGIT.search(word):
        return False
    return not (_DATE_OR_DECIMAL.fullmatch(word) or clocks.looks_like_a_time(word))


def sent(step: Step) -> Values:
    return _in_request(step.input) if isinstance(step.input, Request) else Values.of(leaves(step.input.arguments))


def told(step: Step) -> Values:
    result = step.outcome.result if step.outcome else None
    if isinstance(result, Value):
        return Values.of(leaves([result.returned, result.changed, *(item.value for item in result.items or ())]))
    return _in_response(result) if result else Values()


# Runs that overlap weigh mostly the same steps. A hash is the key, so that no body is kept.
_remembered = cached(LRUCache(_REMEMBERED_CHARACTERS, lambda found: len(repr(found))), key=hash, lock=Lock())


@_remembered
def _in_request(request: Request) -> Values:
    is_form = media_type(request.headers) == "application/x-www-form-urlencoded" and request.body[:1] not in b"[{"
    body = request.body[-_LONGEST:].decode(errors="replace")
    fields = [*parse_qsl(request.query), *(parse_qsl(body) if is_form else ())]
    headers = tuple(pair for pair in request.headers if not _IMPERSONAL_HEADER.fullmatch(pair[0].lower()))
    return Values.of([*_segments(request), *fields, *_in_headers(headers), *leaves(body)])


@_remembered
def _in_response(reply: Response) -> Values:
    texts = [text[-_LONGEST:].decode(errors="replace") for text in streams.texts(reply)]
    events = [line.removeprefix("data:") for line in texts[0].splitlines() if line.startswith("data:")] if texts else []
    return Values.of([*_in_headers(handed_out(reply)), *leaves([*events, *texts[1:]] if events else texts)])


def of_steps(steps: Iterable[Step]) -> Values:
    return Values.union(part for step in steps for part in (sent(step), told(step)))


def varying(steps: Iterable[Step]) -> dict[str, Values]:
    """By step id, the values of its request in which it differs from another request to the same endpoint."""
    there: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    requests = Counter[str]()
    result: dict[str, set[tuple[str, str]]] = {}
    for step in steps:
        endpoint = "/".join("*" if any(map(str.isdigit, part)) else part for part in step.name.split("/"))
        requests[endpoint] += 1
        result[step.id] = set()
        for place, value in sent(step).pairs:
            there["" if place.startswith(PATH) else endpoint, place][step.id].add(value)
    for (endpoint, place), by_step in there.items():
        shared = set.intersection(*by_step.values()) if len(by_step) >= requests[endpoint] else set()
        for step_id, found in by_step.items():
            result[step_id].update((place, value) for value in found - shared)
    return {step_id: Values(frozenset(pairs)) for step_id, pairs in result.items()}


def leaves(root: object) -> Iterator[tuple[str, str]]:
    """Each text and number with the name of its field, also in JSON that stands inside a string."""
    pending: list[tuple[str, object]] = [("", root)]
    while pending:
        name, node = pending.pop()
        if isinstance(node, str) and node.lstrip()[:1] in ("{", "["):
            try:
                node = json.loads(node)
            except (ValueError, RecursionError):
                yield name, node
                continue
        if isinstance(node, dict):
            pending += ((str(key), each) for key, each in node.items() if key not in _IMPERSONAL_FIELDS)
        elif isinstance(node, list | tuple):
            pending += ((name, each) for each in node)
        elif isinstance(node, str | int | float) and not isinstance(node, bool):
            yield name, str(node)


def _segments(request: Request) -> Iterator[tuple[str, str]]:
    segments = request.path.split("/")
    for at, segment in enumerate(segments):
        yield PATH + request.authority + "/".join([*segments[:at], "*", *segments[at + 1 :]]), unquote(segment)


def _in_headers(headers: Headers) -> Iterator[tuple[str, str]]:
    for spelling, value in headers:
        if (name := spelling.lower()) in ("cookie", "set-cookie"):
            cookies = value.split(";")[: None if name == "cookie" else 1]
            yield from ((f"cookie {key.strip()}", held) for key, _, held in (each.partition("=") for each in cookies))
        else:
            yield f"header {name}", value


def _plain(text: str) -> str:
    return " ".join(_WORD.findall(text))
