"""Secrets on a command line, where a value's name may be the argument before it."""

import re
from collections.abc import Iterator

from playhead_proxy.redact import environment
from playhead_proxy.redact.named import Judge
from playhead_proxy.redact.names import Holds, field_holds, header_holds
from playhead_proxy.redact.placeholders import hide
from playhead_proxy.wire.edits import Edit, shifted

_HEADER = re.compile(rb"(?:--header=|-H)?([\w-]++): *+")
_ASSIGNMENT = re.compile(rb"(?:--env=|--build-arg=)?(-{0,2})([\w.-]++)=")
_USER_FLAGS = (b"-u", b"-U", b"--user", b"--proxy-user", b"--auth")
_USER = re.compile(rb"(-u|--user=|--proxy-user=|--auth=)?[^:]*+:(?!//|\d++\Z)")
# On a command line these are plainer than they are as fields.
_FLAGS = {"token": Holds.TOKEN, "secret": Holds.TOKEN, "pass": Holds.PASSWORD, "oauth2-bearer": Holds.TOKEN}
# The same, inside a script such as the argument of `sh -c`.
_IN_SCRIPT = re.compile(
    rb"""(?<!\S)(-H|--header|-u|--[\w-]++|[A-Za-z_]\w*+(?==))[ =]("[^"]*+"|'[^']*+'|[^\s;&|-][^\s;&|]*+)"""
)


def find(judge: Judge, previous: bytes, argument: bytes) -> Iterator[Edit]:
    yield from _argument(judge, previous, argument)
    if b" " not in argument:
        return
    for found in _IN_SCRIPT.finditer(argument):
        quotes = int(found[2].startswith((b'"', b"'")))
        value = found[2][quotes : len(found[2]) - quotes]
        if value.startswith(b"$"):
            continue
        edits = _argument(judge, found[1], value) if found[1].startswith(b"-") else _variable(judge, found[1], value)
        yield from shifted(edits, found.start(2) + quotes)


def in_label(judge: Judge, name: str, value: bytes) -> list[Edit]:
    """A label may be named like a field or like a variable."""
    holds = field_holds(name, judge.declared)
    as_field = list(judge.field(holds, value)) if holds and holds is not Holds.CODE else []
    return as_field or list(_variable(judge, name.encode(errors="replace"), value))


def _argument(judge: Judge, previous: bytes, argument: bytes) -> Iterator[Edit]:
    if previous.startswith(b"--") and b"=" not in previous and not argument.startswith(b"--"):
        yield from _flag(judge, previous, argument)
    if (user := _USER.match(argument)) and (user[1] or previous in _USER_FLAGS):
        yield from hide(user.end(), len(argument), argument[user.end() :])
    if (header := _HEADER.match(argument)) and (holds := header_holds(header[1].decode(), judge.declared)):
        yield from shifted(judge.header(holds, argument[header.end() :]), header.end())
    if (assignment := _ASSIGNMENT.match(argument)) and (assignment[1] or b" " not in argument or previous == b"env"):
        value = argument[assignment.end() :]
        edits = (_flag if assignment[1] else _variable)(judge, assignment[2], value)
        yield from shifted(edits, assignment.end())


def _flag(judge: Judge, flag: bytes, value: bytes) -> Iterator[Edit]:
    name = flag.decode("latin-1").lstrip("-")
    if name.startswith(("no-", "ask-")):
        return
    holds = field_holds(name, judge.declared, parameter=True)
    if holds is not Holds.DECLARED and name not in judge.declared.keep:
        holds = _FLAGS.get(name, holds)
    if holds and holds is not Holds.CODE:
        yield from judge.field(holds, value)


def _variable(judge: Judge, name: bytes, value: bytes) -> Iterator[Edit]:
    if b"&" in value and b"=" in value:
        return  # A form, whose fields have rules of their own.
    if environment.is_secret(name.decode(), value, judge.declared):
        yield from hide(0, len(value), value)
