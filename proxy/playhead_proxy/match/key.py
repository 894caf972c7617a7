"""The key: a hash of an input's canonical form."""

from decimal import Decimal
from hashlib import blake2b

from playhead_proxy.match.canonical import Node
from playhead_proxy.redact import neutral


def key(tree: Node) -> bytes:
    parts: list[bytes] = []
    _spell(tree, parts)
    return blake2b(b"".join(parts), digest_size=20).digest()


def _spell(node: Node, parts: list[bytes]) -> None:
    """Each value carries its type and its length, so that no two trees are spelt alike."""
    if isinstance(node, dict):
        parts.append(b"{%d:" % len(node))
        for name in sorted(node):
            _spell(name, parts)
            _spell(node[name], parts)
    elif isinstance(node, list):
        parts.append(b"[%d:" % len(node))
        for item in node:
            _spell(item, parts)
    else:
        parts.append(scalar(node))


def scalar(value: bool | int | Decimal | str | bytes | None) -> bytes:
    if isinstance(value, str):
        data = neutral(value).encode(errors="surrogatepass")
    elif isinstance(value, bytes):
        data = neutral(value.decode("latin-1")).encode("latin-1")
    elif isinstance(value, Decimal) and value.is_finite():
        sign, digits, exponent = value.as_tuple()
        significant = bytes(digits).rstrip(b"\0")
        data = b"%d %d " % (sign, int(exponent) + len(digits) if significant else 0) + significant
    else:
        data = str(value).encode()
    return b"%s%d:%s" % (type(value).__name__.encode(), len(data), data)
