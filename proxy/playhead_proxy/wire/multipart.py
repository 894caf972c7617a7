"""Multipart bodies (RFC 2046, RFC 7578), read strictly: a body that is accepted has no content outside its parts."""

import re
from dataclasses import dataclass

from playhead_proxy.model import Headers, header

_PARAMETER = re.compile(r';[ \t]*+([^\s;="]++)[ \t]*+=[ \t]*+(?:"((?:[^"\\]|\\.)*+)"|([^;]*+))')
_QUOTED_PAIR = re.compile(r'\\(["\\])')
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]++):([^\r\n]*+)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Part:
    """`headers` and `data` are the whole part. The other fields are read from the headers, which are Latin-1."""

    headers: Headers
    name: str | None
    filename: str | None
    data: bytes


def parse(body: bytes, content_type: str) -> list[Part]:
    """Raises ValueError if the body is cut or malformed, or has a preamble or an epilogue."""
    boundary = _parameters(content_type).get("boundary")
    if not boundary or not content_type.lstrip().lower().startswith("multipart/"):
        raise ValueError("the content type names no multipart boundary")
    preamble, *sections = (b"\r\n" + body).split(b"\r\n--" + boundary.encode("latin-1"))
    if preamble.strip(b"\r\n") or not sections:
        raise ValueError("the body does not start with its boundary")
    if sections.pop().rstrip() != b"--":
        raise ValueError("the body does not end with its closing boundary")
    return [_part(section) for section in sections]


def _part(section: bytes) -> Part:
    section = section.lstrip(b" \t")
    if not section.startswith(b"\r\n"):
        raise ValueError("a boundary stands inside a part")
    # The boundary's own line end is kept, so that a part with no headers also has an empty line to split at.
    head, blank, data = section.partition(b"\r\n\r\n")
    if not blank:
        if not head.endswith(b"\r\n"):
            raise ValueError("a part's headers do not end")
        head = head[:-2]
    unfolded = head.decode("latin-1").replace("\r\n ", " ").replace("\r\n\t", " ")
    first, *lines = unfolded.split("\r\n")
    found = [match for line in lines if (match := _HEADER.fullmatch(line))]
    if first or len(found) != len(lines):
        raise ValueError("a part has a malformed header")
    headers = tuple((match[1], match[2].strip(" \t")) for match in found)
    disposition = _parameters(header(headers, "content-disposition"))
    return Part(headers, disposition.get("name"), disposition.get("filename"), data)


def _parameters(value: str) -> dict[str, str]:
    return {
        name.lower(): _QUOTED_PAIR.sub(r"\1", quoted) or bare.strip()
        for name, quoted, bare in _PARAMETER.findall(value)
    }
