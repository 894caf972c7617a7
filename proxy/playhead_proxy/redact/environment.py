"""The secrets that a process is started with: in its variables, and on its command line.

Replay puts dummies in the place of the variables. On a command line, a value's name may be the argument before it.
"""

import os
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from playhead_proxy.model import Json
from playhead_proxy.redact import heuristics, names
from playhead_proxy.redact.fields import FieldFinder, ValueJudge
from playhead_proxy.redact.names import NOTHING_DECLARED, Declared, Holds, among
from playhead_proxy.redact.patterns import find_formats
from playhead_proxy.redact.placeholders import PLACEHOLDER, dummy, has_placeholder, hide, is_placeholder, neutral
from playhead_proxy.wire.edits import Edit, apply, disjoint, shifted

# Each is searched for in the upper-case name.
_SECRET = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|APIKEY|SECRET|(?:API|ACCESS|PRIVATE|MASTER|LICENSE|SUBSCRIPTION)_KEY"
    r"|(?:API|ACCESS|AUTH|BEARER|SESSION|REFRESH|BOT)_?TOKEN)(?:_|$)|_(?:PASS|PWD|PAT)$"
    rf"|(?:^|_)(?:{names.TOKEN_ISSUERS.upper()})_TOKEN$"
)
_LIKELY = re.compile(r"(?:^|_)TOKEN(?:_\d+)?$")
_PERHAPS = re.compile(r"(?:^|_)(?:KEYS?|TOKEN|AUTH|AUTHORIZATION|CREDENTIALS?|JWT|COOKIE|SALT)(?:_|$)|API_TOKENS$")
_A_LIMIT_IF_SHORT = re.compile(r"(?:^|_)(?:MAX|MIN|NUM)_TOKEN$")
_NOT_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|NAME|ARN|SOCK|TYPE|MODE|METHOD|HEADER|PREFIX|ENV|VAR|COMMAND|CMD|HELPER"
    r"|LIMIT|COUNT|LENGTH|TTL|TIMEOUT|EXPIRY|EXPIRATION|VERSION|REGION|PROJECT|ENABLED|REQUIRED|SCOPES?|USER|USERNAME)$"
    r"|(?<!ACCESS_KEY)(?<!API_KEY)_ID$|(?:^|_)(?:PAGE|NEXT|EOS|BOS|PAD|STOP)_TOKEN$"
    rf"|(?:^|_)(?:{names.TRADES.upper()})_TOKEN$"
    r"|(?:^|_)(?:PUBLIC|CACHE|PARTITION|SORT|PRIMARY|OBJECT|S3|IDEMPOTENCY|GPG|ROUTING|PROJECT|ISSUE)_KEYS?$"
)

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_CONTROLS_PROGRAMS = re.compile(
    r"^(?:LD_|DYLD_|PYTHON|NODE_|NPM_CONFIG_|PIP_|UV_|BASH|PERL|RUBY|JAVA_|_JAVA|JDK_|GIT_|SSH_|SSL_|OPENSSL_|GCONV_"
    r"|XDG_|PLAYHEAD_)|(?:PATH|_PROXY|_OPTIONS|_OPTS|ASKPASS|_CA_BUNDLE)$|^(?:ENV|HOME|SHELL|IFS|TMPDIR|EDITOR|PAGER)$"
)
_URL_NAME = re.compile(r"(?:^|_)(?:URL|URI|DSN|WEBHOOK|CONN(?:ECTION)?_?(?:STR(?:ING)?|INFO)?)$|^CONNECTIONSTRINGS_")
_HOST_SETTINGS = ("server", "host", "data source")
_PLAIN_SETTINGS = ("database", "dbname", "initial catalog", "user", "user id", "username", "uid", "port")
_PASSWORD_SETTINGS = ("password", "pwd")
_DATABASE_URL = re.compile(
    r"((?:postgres(?:ql)?|mysql|mariadb|mssql|mongodb|rediss?|amqps?|neo4j|bolt|clickhouse)(?:\+[a-z0-9]{1,12})?://"
    r"[\w.-]{0,64}):([^@/]+)@[^/?#]+(/[\w-]{0,64})?(?:\?.*)?",
    re.ASCII,
)
_FIXED_FORMS = re.compile(
    rf"https://(?:hooks\.slack\.com/services/\w+/\w+|discord\.com/api/webhooks/\d+)/{PLACEHOLDER}"
    rf"|-----BEGIN [A-Z ]{{1,40}}-----(?:\s|\\n)+{PLACEHOLDER}(?:\s|\\n)+-----END [A-Z ]{{1,40}}-----(?:\s|\\n)*",
    re.ASCII,
)


@dataclass(frozen=True)
class EnvironmentSecrets:
    secrets: set[bytes] = field(default_factory=set)
    searchable: set[bytes] = field(default_factory=set)
    """The secrets that would not turn up in text by chance."""
    declared: set[bytes] = field(default_factory=set)
    given_dummies: set[str] = field(default_factory=set)
    """The variables that hold a placeholder already."""
    dummies: dict[str, str] = field(default_factory=dict)


def read_environment(environ: Mapping[str, str], declared: Declared) -> EnvironmentSecrets:
    """A secret may be a part of a value, as the password in a URL is. A `ChainMap`'s hidden values count too."""
    fields = FieldFinder(ValueJudge(declared))
    layers = environ.maps[::-1] if isinstance(environ, ChainMap) else [environ]
    result = EnvironmentSecrets()
    for name, text in (variable for layer in layers for variable in layer.items()):
        value = os.fsencode(text.strip())
        is_declared = among(name, declared.env)
        if not value or (among(name, declared.keep) and not is_declared):
            continue
        edits = disjoint([*find_formats(value), *fields.in_text(value)])
        is_structured = value.startswith((b"{", b"-----BEGIN")) or b"://" in value or _is_settings(text)
        if has_placeholder(value):
            result.given_dummies.add(name)
            stand_in = apply(value, edits)
        elif is_secret(name, value, declared) and (is_declared or not (edits and is_structured)):
            value = heuristics.Password(value) if "PASS" in name.upper() or "PWD" in name.upper() else value
            result.secrets.add(value)
            if is_declared:
                result.declared.add(value)
            if len(value) >= heuristics.SHORTEST and (is_declared or not heuristics.is_stock(value)):
                result.searchable.add(value)
            stand_in = dummy(value)
        elif edits:
            stand_in = apply(value, edits)
        else:
            continue
        inner = {edit.secret or value[edit.start : edit.end] for edit in edits}
        result.secrets.update(inner)
        result.searchable.update(part for part in inner if heuristics.is_searchable(part) and not part.isdigit())
        # Dummies are stored, and the rest of a longer value may hold secrets that no rule knows.
        shown = stand_in.decode("utf-8", "replace")
        is_plain = is_placeholder(stand_in) or _DATABASE_URL.fullmatch(shown) or _FIXED_FORMS.fullmatch(neutral(shown))
        if (pinned := shown if is_plain else _harmless_settings(shown)) and not _CONTROLS_PROGRAMS.search(name.upper()):
            result.dummies[name] = pinned
    return result


def _is_settings(text: str) -> bool:
    return text.strip("=").count("=") >= 2


def _harmless_settings(text: str) -> str:
    """A redacted `key=value` connection string with only its user, database and password, and a host that cannot exist.

    Empty if it is no such string.
    """
    separator = ";" if ";" in text else " "
    kept, has_host, has_password = [], False, False
    for setting in text.split(separator) if _is_settings(text) else ():
        name, _, value = (part.strip(" {}'\"") for part in setting.partition("="))
        is_host = name.lower() in _HOST_SETTINGS
        is_password = name.lower() in _PASSWORD_SETTINGS and is_placeholder(value.encode(errors="replace"))
        if is_host or is_password or (name.lower() in _PLAIN_SETTINGS and re.fullmatch(r"(?a)[\w.@-]{1,64}", value)):
            kept.append(f"{name}=playhead.invalid" if is_host else f"{name}={value}")
        has_host, has_password = has_host or is_host, has_password or is_password
    return separator.join(kept) if has_password and has_host else ""


def is_secret(name: str, value: bytes, declared: Declared) -> bool:
    if among(name, declared.env):
        return True
    name = name.upper()
    if among(name, declared.keep) or _NOT_SECRET.search(name) or heuristics.is_switch(value):
        return False
    if (value.isdigit() and len(value) <= 2) or (_A_LIMIT_IF_SHORT.search(name) and len(value) < 16):
        return False
    if _SECRET.search(name):
        return "PASS" in name or not heuristics.is_location(value)
    if heuristics.is_location(value):
        return False
    if _LIKELY.search(name):
        return heuristics.is_stock(value) or not heuristics.is_symbol(value)
    is_telling = heuristics.is_distinctive(value) or (heuristics.is_credible(value) and heuristics.says_secret(value))
    return is_telling and _PERHAPS.search(name) is not None


def safe_credentials(pinned: Mapping[str, str], declared: Declared = NOTHING_DECLARED) -> dict[str, str]:
    """The pinned dummies that are harmless to put in a program's environment, whoever wrote the file they came from.

    The name must be a credential's, or one that the user declared, and the value a placeholder. A database URL keeps
    its scheme, user and database, but points at a host that cannot exist: a server can make its client run code.
    """
    safe = {}
    for name, value in pinned.items():
        upper = name.upper()
        if not (value.isascii() and _NAME.fullmatch(name)) or _CONTROLS_PROGRAMS.search(upper) or len(value) > 8192:
            continue
        is_named_so = (_SECRET.search(upper) or _PERHAPS.search(upper)) and not _NOT_SECRET.search(upper)
        is_credential = is_named_so or among(name, declared.env)
        if is_credential and is_placeholder(value.encode()):
            safe[name] = value
        elif is_credential or _URL_NAME.search(upper):
            if _FIXED_FORMS.fullmatch(neutral(value)):
                safe[name] = value
            elif settings := _harmless_settings(value):
                safe[name] = settings
            elif (url := _DATABASE_URL.fullmatch(value)) and is_placeholder(url[2].encode()):
                safe[name] = f"{url[1]}:{url[2]}@playhead.invalid{url[3] or ''}"
    return safe


_HEADER = re.compile(rb"(?:--header=|-H)?([\w-]++): *+")
_ASSIGNMENT = re.compile(rb"(?:--env=|--build-arg=)?(-{0,2})([\w.-]++)=")
_USER_FLAGS = (b"-u", b"-U", b"--user", b"--proxy-user", b"--auth")
_USER = re.compile(rb"(-u|--user=|--proxy-user=|--auth=)?[^:]*+:(?!//|\d++\Z)")
_AN_OPTION = re.compile(r"--?[A-Za-z][\w-]*+(?:=|\Z)")
# On the agent's own command line, which is never matched, these are plainer than they are as fields.
_PLAINER = {"token": Holds.TOKEN, "secret": Holds.TOKEN, "pass": Holds.PASSWORD, "oauth2-bearer": Holds.TOKEN}
# The same, inside a script such as the argument of `sh -c`.
_IN_SCRIPT = re.compile(
    rb"""(?<!\S)(-H|--header|-u|--[\w-]++|[A-Za-z_]\w*+(?==))[ =]("[^"]*+"|'[^']*+'|[^\s;&|-][^\s;&|]*+)"""
)


def in_argument(judge: ValueJudge, previous: bytes, argument: bytes) -> Iterator[Edit]:
    yield from in_listed_argument(judge, previous, argument, is_own=True)
    if b" " not in argument:
        return
    for found in _IN_SCRIPT.finditer(argument):
        quotes = int(found[2].startswith((b'"', b"'")))
        value = found[2][quotes : len(found[2]) - quotes]
        if value.startswith(b"$"):
            continue
        name, is_flag = found[1], found[1].startswith(b"-")
        edits = in_listed_argument(judge, name, value, is_own=True) if is_flag else _variable(judge, name, value)
        yield from shifted(edits, found.start(2) + quotes)


def in_label(judge: ValueJudge, name: str, value: bytes) -> list[Edit]:
    """A label may be named like a field or like a variable."""
    holds = names.field_holds(name, judge.declared)
    as_field = list(judge.field(holds, value)) if holds and holds is not Holds.CODE else []
    return as_field or list(_variable(judge, name.encode(errors="replace"), value))


def is_command(items: Sequence[Json]) -> bool:
    """Whether a list in a call's value looks like a command and its options."""
    return any(isinstance(item, str) and _AN_OPTION.match(item) for item in items)


def in_listed_argument(judge: ValueJudge, previous: bytes, argument: bytes, *, is_own: bool = False) -> Iterator[Edit]:
    """An argument `is_own` if it is on the agent's own command line."""
    if previous.startswith(b"--") and b"=" not in previous and not argument.startswith(b"--"):
        yield from _flag(judge, previous, argument, is_own)
    if (user := _USER.match(argument)) and (user[1] or previous in _USER_FLAGS):
        yield from hide(user.end(), len(argument), argument[user.end() :])
    if (header := _HEADER.match(argument)) and (holds := names.header_holds(header[1].decode(), judge.declared)):
        yield from shifted(judge.header(holds, argument[header.end() :]), header.end())
    if (assignment := _ASSIGNMENT.match(argument)) and (assignment[1] or b" " not in argument or previous == b"env"):
        name, value = assignment[2], argument[assignment.end() :]
        edits = _flag(judge, name, value, is_own) if assignment[1] else _variable(judge, name, value)
        yield from shifted(edits, assignment.end())


def _flag(judge: ValueJudge, flag: bytes, value: bytes, is_own: bool) -> Iterator[Edit]:
    name = flag.decode("latin-1").lstrip("-")
    holds = names.flag_holds(name, judge.declared)
    if is_own and holds is not Holds.DECLARED and not among(name, judge.declared.keep):
        holds = _PLAINER.get(name, holds)
    if holds:
        yield from judge.field(holds, value)


def _variable(judge: ValueJudge, name: bytes, value: bytes) -> Iterator[Edit]:
    is_form = b"&" in value and b"=" in value  # Its fields have rules of their own.
    if not is_form and is_secret(name.decode(), value, judge.declared):
        yield from hide(0, len(value), value)
