"""An input as matching sees it: a key, which must be equal, and slots, each of which must be equal or explained."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256
from itertools import compress, count
from typing import cast

from playhead_proxy.match import canonical
from playhead_proxy.match.canonical import ROOTS, Batched, Node, ParseCache, Path, PathPattern, Tree, descend
from playhead_proxy.match.rules import Rules, Volatile
from playhead_proxy.match.slots import MarkedText, Slot, SlotKind, SlotScanner, holds_client_id, marked
from playhead_proxy.model import Headers, Kind, Message, Request, Step
from playhead_proxy.redact import is_credential_header, neutral, placeholders
from playhead_proxy.wire import aspects

type Scalar = bool | int | Decimal | bytes | None
type Blanked = Scalar | MarkedText | list[Blanked] | dict[str, Blanked]
type _Patterns = tuple[re.Pattern[str], ...]
type _Pending = list[tuple[PathPattern, re.Pattern[str] | None]]

# 2001 to 2286, in seconds, milliseconds, microseconds or nanoseconds.
_EPOCH_NUMBER = re.compile(r"[1-9]\d{9}(?:\d{3}){0,3}(?:\.\d+)?")
_CACHED_CREDENTIALS = 256
_KEPT_SORTS = (SlotKind.RULE, SlotKind.CREDENTIAL)
_RULED = marked("", [], number="ruled")


@dataclass(frozen=True, slots=True)
class Spot:
    """One slot of one input."""

    path: Path
    within: MarkedText
    slot: Slot


@dataclass(slots=True)
class Shape:
    tree: Blanked = None
    key: bytes = b""
    values: tuple[str, ...] = ()
    """The slots' values. Two inputs with one key have the same slots in the same order."""
    holders: list[tuple[Path, MarkedText]] = field(default_factory=list)
    ruled: dict[Path, Node] = field(default_factory=dict)
    """What a rule took out whole. Unlike a slot, it may be there in one input and not in the other."""
    rpc: dict[Path, Node] = field(default_factory=dict)
    """JSON-RPC ids, which tie one reply to one request and mean nothing else."""
    presented: dict[Path, MarkedText] = field(default_factory=dict)
    """The credentials and cookies in its headers and query. They too may be in one input and not in the other."""
    request_ids: dict[Path, MarkedText] = field(default_factory=dict)
    """Headers such as `X-Request-Id`, which count only where they are known to be constants."""

    def spots(self) -> Iterator[Spot]:
        return (Spot(path, within, slot) for path, within in self.holders for slot in within.slots)

    def unlike(self, others: Sequence[str]) -> Iterator[tuple[Spot, str, str]]:
        """Each spot at which an input with the same key has another value, with that value and this one's."""
        holders, end = iter(self.holders), 0
        for at in compress(count(), map(operator.ne, others, self.values)):
            while at >= end:
                path, within = next(holders)
                end += len(within.slots)
            yield Spot(path, within, within.slots[at - end]), others[at], self.values[at]


class Shaper:
    def __init__(self, rules: Rules, scanner: SlotScanner) -> None:
        self._rules = rules
        self._scanner = scanner
        # Setting an aspect aside takes it out of the very items that batches share.
        self._batches = None if rules.tolerate else ParseCache()
        # Request after request presents the same credentials.
        self._presented = lru_cache(_CACHED_CREDENTIALS)(self._shape_of_credentials)

    def of_step(self, step: Step) -> Shape:
        tree = canonical.canonical(step.name, step.input, self._rules.secrets, self._batches)
        shape, volatile = Shape(), self._volatile(step)
        if isinstance(request := step.input, Request):
            _take_rpc_ids(tree["body"], shape)
            if self._rules.tolerate and step.kind is Kind.LLM:
                shape.ruled |= cast(dict[Path, Node], aspects.set_aside(tree, self._rules.tolerate))
            for alias in self._rules.aliases:
                if address := alias.shared_address(request):
                    shape.ruled["host",] = f"{request.scheme}://{request.authority}"
                    tree["scheme"], tree["host"], tree["port"] = None, address, None
                    break
            headers = tuple(pair for pair in request.headers if is_credential_header(pair[0], self._rules.secrets))
            beside = self._presented(headers, request.query if placeholders.is_marked(request.query) else "", volatile)
            shape.presented = beside.presented
            shape.ruled |= beside.ruled
            if ids := canonical.request_ids(request):
                shape.request_ids = dict(_leaves(self._finish(Shape(), {"headers": {**ids}}, volatile).tree, ()))
        return self._finish(shape, tree, volatile)

    def _shape_of_credentials(self, headers: Headers, query: str, volatile: tuple[Volatile, ...]) -> Shape:
        shape = self._finish(Shape(), canonical.presented(headers, query), volatile)
        shape.presented = dict(_leaves(shape.tree, ()))
        return shape

    def of_message(self, step: Step, message: Message) -> Shape:
        return self.of_tree(step, {"message": canonical.content_of(message.data) if message.is_text else message.data})

    def of_tree(self, step: Step, tree: Tree) -> Shape:
        return self._finish(Shape(), tree, self._volatile(step))

    def with_more(self, more: Rules) -> "Shaper":
        rules = self._rules
        volatile, aliases = rules.volatile + more.volatile, rules.aliases + more.aliases
        rules = replace(rules, volatile=volatile, aliases=aliases, tolerate=rules.tolerate | more.tolerate)
        return Shaper(rules, self._scanner)

    def _volatile(self, step: Step) -> tuple[Volatile, ...]:
        return tuple(rule for rule in self._rules.volatile if rule.step is None or rule.step.selects(step))

    def _finish(self, shape: Shape, tree: Tree, volatile: tuple[Volatile, ...]) -> Shape:
        everywhere = tuple(rule.pattern for rule in volatile if rule.pattern and not rule.path)
        walk = _Walk(shape, self._scanner)
        shape.tree = walk.blank(tree, (), [(rule.path, rule.pattern) for rule in volatile if rule.path], everywhere)
        shape.key = sha256(b"".join(walk.parts)).digest()
        shape.values = tuple(walk.values)
        return shape


class _Walk:
    """Marks the slots of a tree and spells out the rest, each value with its type and size so that no two collide."""

    def __init__(self, shape: Shape, scanner: SlotScanner) -> None:
        self._shape = shape
        self._scanner = scanner
        self._scan = scanner.scan
        self.parts: list[bytes] = []
        self.values: list[str] = []

    def blank(self, node: Node, path: Path, pending: _Pending, patterns: _Patterns) -> Blanked:
        if isinstance(node, str) and len(path) == 1 and path[0] not in ROOTS:
            # The method and the host have no slots, whatever the patterns.
            return self._hold(path, marked(neutral(node), []))
        if isinstance(node, str) and path == ("path",):
            return self._hold(path, self._scanner.without_folders.scan(node, patterns))
        if isinstance(node, str):
            # A rule whose path goes on past a string names a field of the JSON in that string. A text is parsed only
            # if it may hold that field, since its spacing and key order then no longer count.
            is_named = pending and any(not isinstance(rest[-1], str) or rest[-1] in node for rest, _ in pending)
            if not is_named or isinstance(node := canonical.json_or_text(node), str):
                return self._hold(path, self._scan(node, patterns))
            self.parts.append(b"quoted")
        if isinstance(node, dict):
            return self._object(node, path, pending, patterns)
        if isinstance(node, list):
            return self._list(node, path, pending, patterns)
        if isinstance(node, int | Decimal) and _EPOCH_NUMBER.fullmatch(text := _in_full(node)):
            if placeholders.is_marked(text):
                secret = self._scan(text.removesuffix(".0"))
                return self._hold(path, marked(secret.text, secret.slots, number=type(node).__name__))
            return self._hold(path, marked(text, [Slot(0, len(text), SlotKind.VALUE)], number=type(node).__name__))
        if isinstance(node, bytes) and placeholders.has_placeholder(node):
            return self._hold(path, self._in_bytes(node))
        self.parts.append(spelt(node))
        return node

    def _in_bytes(self, data: bytes) -> MarkedText:
        """A digest of all but its credentials, and then those."""
        secrets = (each.plain(data).decode() for each in placeholders.find(data))
        described = self._scan(" ".join(secrets))
        text = f"{described.text} in bytes with the digest {sha256(spelt(data)).hexdigest()[:32]}"
        return marked(text, described.slots)

    def _list(self, node: list[Node], path: Path, pending: _Pending, patterns: _Patterns) -> list[Blanked]:
        items: list[Blanked] = []
        self.parts.append(b"[")
        context = path, tuple(pending), patterns
        for batch in node.batches if isinstance(node, Batched) else ():
            if (walked := batch.derived.get(context)) is None:
                walk, numbered = _Walk(Shape(), self._scanner), enumerate(batch.items, len(items))
                blanked = [walk._member(item, (*path, at), pending, patterns) for at, item in numbered]
                walked = batch.derived[context] = blanked, b"".join(walk.parts), walk.values, walk._shape
            blanked, spelling, values, shape = walked
            items += blanked
            self.parts.append(spelling)
            self.values += values
            self._shape.holders += shape.holders
            self._shape.ruled |= shape.ruled
        items += [self._member(node[at], (*path, at), pending, patterns) for at in range(len(items), len(node))]
        self.parts.append(b"]")
        return items

    def _object(self, node: Tree, path: Path, pending: _Pending, patterns: _Patterns) -> dict[str, Blanked]:
        members: dict[str, Blanked] = {}
        self.parts.append(b"{")
        # A name may be an id too. Sorted by what is left of them, such names keep their place when the id changes.
        names = {name: self._scan(name) for name in node}
        for name in sorted(node, key=lambda name: (names[name].rest, name)):
            value, place = node[name], (*path, name)
            if pending and _is_ruled(pending, name):
                self._shape.ruled[place] = value
                continue
            self._hold(place, names[name])
            if isinstance(value, str) and value and (name == "filename" or holds_client_id(place, node)):
                sort = SlotKind.TEMP if name == "filename" else SlotKind.CLIENT_ID
                text = self._scan(value, patterns + _descend(pending, name)[1])
                whole = marked(text.text, [Slot(0, len(text.text), sort)])
                members[name] = self._hold(place, text if any(s.sort in _KEPT_SORTS for s in text.slots) else whole)
            else:
                members[name] = self._member(value, place, pending, patterns)
        self.parts.append(b"}")
        return {name: members[name] for name in node if name in members}

    def _member(self, node: Node, path: Path, pending: _Pending, patterns: _Patterns) -> Blanked:
        if not pending:
            return self.blank(node, path, pending, patterns)
        if _is_ruled(pending, path[-1]):
            self._shape.ruled[path] = node
            return self._hold(path, _RULED)
        below, reached = _descend(pending, path[-1])
        return self.blank(node, path, below, patterns + reached)

    def _hold(self, path: Path, text: MarkedText) -> MarkedText:
        self.parts += (b"'", text.rest)
        if text.slots:
            self._shape.holders.append((path, text))
            self.values += text.values
        return text


def _leaves(node: Blanked, path: Path) -> Iterator[tuple[Path, MarkedText]]:
    if isinstance(node, MarkedText):
        yield path, node
    elif isinstance(node, dict):
        for name, member in node.items():
            yield from _leaves(member, (*path, name))


def _in_full(number: int | Decimal) -> str:
    """One spelling for `1.5e9` and `1500000000.00`. Empty for a number that is no epoch time."""
    if isinstance(number, int):
        return str(number)
    if not number.is_finite() or not 9 <= number.adjusted() <= 18:
        return ""
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0') or 0}"


def _is_ruled(pending: _Pending, name: str | int) -> bool:
    return any(pattern is None and () in descend(path, name) for path, pattern in pending)


def _descend(pending: _Pending, name: str | int) -> tuple[_Pending, _Patterns]:
    """The rules that go on below a member, and the patterns of those that end at it."""
    below = [(rest, pattern) for path, pattern in pending for rest in descend(path, name)]
    going_on = list(dict.fromkeys(rule for rule in below if rule[0]))
    return going_on, tuple(pattern for rest, pattern in below if not rest and pattern)


def _take_rpc_ids(body: Node, shape: Shape) -> None:
    calls: list[tuple[Path, Node]] = [(("body",), body)]
    if isinstance(body, list):
        calls = [(("body", index), call) for index, call in enumerate(body)]
    for path, call in calls:
        # Without a method it is the client's answer to the server, and its id is the server's.
        if isinstance(call, dict) and call.get("jsonrpc") == "2.0" and "method" in call:
            params = call.get("params")
            meta = params.get("_meta") if isinstance(params, dict) else None
            _drop_client_details(params, meta)
            for holder, place in ((call, (*path, "id")), (meta, (*path, "params", "_meta", "progressToken"))):
                name = str(place[-1])
                if isinstance(holder, dict) and isinstance(holder.get(name), int | str):
                    shape.rpc[place], holder[name] = holder[name], True


def _drop_client_details(params: Node, meta: Node) -> None:
    """MCP has in its body what HTTP has in headers that do not count: the client's version, and tracing ids."""
    for holder, name in ((params, "clientInfo"), (meta, "io.modelcontextprotocol/clientInfo")):
        if isinstance(holder, dict) and isinstance(client := holder.get(name), dict):
            client.pop("version", None)
    if isinstance(meta, dict):
        for name in ("traceparent", "tracestate", "baggage"):
            meta.pop(name, None)


def spelt(value: Scalar) -> bytes:
    if isinstance(value, bytes):
        data = neutral(value.decode("latin-1")).encode("latin-1")
    elif isinstance(value, Decimal) and value.is_finite():
        sign, digits, exponent = value.as_tuple()
        significant = bytes(digits).rstrip(b"\0")
        data = b"%d %d " % (sign, int(exponent) + len(digits) if significant else 0) + significant
    else:
        data = str(value).encode()
    return b"%s%d:%s" % (type(value).__name__.encode(), len(data), data)
