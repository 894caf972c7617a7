"""Secrets that follow their name in any text: JSON at any depth, URLs, XML, multipart, and lines of settings.

Nothing is parsed as a whole, so streams, cut-off bodies and JSON quoted in a prompt need no code of their own.
`FieldFinder` searches the text for the few words that secret names end in, and the syntax around each hit says where
the value is. `ValueJudge` then says which part of that value, if any, is the secret.
"""

import html
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote, unquote_to_bytes

from playhead_proxy.redact import heuristics, names, patterns, placeholders, spellings
from playhead_proxy.redact.names import DOUBTFUL, Declared, Holds, field_holds
from playhead_proxy.redact.patterns import Span
from playhead_proxy.redact.placeholders import MARK, TAGGED, has_placeholder, hide, is_placeholder, number, placeholder
from playhead_proxy.redact.scan_cache import Parts, ScanCache
from playhead_proxy.wire.edits import Edit, shifted

type Decode = Callable[[bytes], bytes]
type _Rule = Callable[[bytes, Decode], Iterator[Edit]]

BASIC = b"Basic "
"""A user and a password that are too plain to search for are learnt together, after this."""

# These sign each request anew. The group says who signed.
_SIGNED = (
    rb"\bCredential=([^/,\s&]++)",
    rb'\boauth_token="([^"]++)',
    rb'\boauth_consumer_key="([^"]++)',
    rb'\b(?:username|keyId|id)="([^"]++)(?=.*\b(?:response|signature|mac)=)',
    rb"\A([^/\s]++)/\d{8}/[\w-]++/[\w-]++/\w+_request\Z",
)
_SIGNER_FIRST = re.compile(rb"(?i)sharedkey(?:lite)?|aws|oss|hmac[\w-]*")
_NO_PASSWORD = (b"", b"x", b"X", b"x-oauth-basic", b"api_token")
_SCHEME = re.compile(
    rb"(?i)(bearer|basic|token|bot|digest|negotiate|ntlm|oauth|dpop|key|api-?key|sharedkey|(?:aws4|hmac)-[\w-]{1,32})"
    rb"(?: |%20|\+)++"
)
_ANY_SCHEME = re.compile(rb"([A-Za-z][A-Za-z-]{0,23}) ++(?=\S)")
_COOKIE = re.compile(rb'(?:\A|;) *+([^=; "\\]++)=(?:\\*+")?((?:[^;"\\]|\\++[^;"])*+)')
_SESSION_COOKIE = re.compile(
    rb"(?i)(?<!as)(?<!pos)sess|sid\b|token|auth(?!or(?!iz))|antiforgery|csrf|xsrf|jwt|secret|login|remember"
)
_NAMES_A_USER = re.compile(rb"(?i)login|user|name|email")
_ABOUT_A_PASSWORD = re.compile(rb"(?i)\bpass(?:word|phrase)\b|\brequired\b")
_A_DIGEST = re.compile(rb"[\w+/-]{20,}+={1,2}|[\w-]{43}")
_PIECE = re.compile(rb'[^\s"=:,;]++(?!=[^=])')
_LONGEST_PREFERENCE = 24


def is_secret_number(holds: Holds | None, digits: bytes) -> bool:
    """A short number under a password's name is a flag or a count."""
    return holds is Holds.DECLARED or (holds is Holds.PASSWORD and len(digits) >= 4)


@dataclass(frozen=True)
class ValueJudge:
    declared: Declared
    certain: Container[bytes] = ()
    """Values known to be secret, even those too short or plain to search for. Replay has dummies in their place."""
    in_reply: bool = False
    """What is blanked in a reply reaches the agent in replay, so there the benefit of the doubt goes the other way."""

    def field(self, holds: Holds, raw: bytes, decode: Decode = bytes) -> Iterator[Edit]:
        """Edits to the value of a field, which may well be prose, code or an example."""
        if holds in (Holds.COOKIES, Holds.SET_COOKIE):
            if _COOKIE.match(raw) or heuristics.is_random(raw):
                yield from self._cookies(holds, raw)
            return
        scheme = _SCHEME.match(raw) if holds not in (Holds.DECLARED, Holds.PASSWORD, Holds.KEY) else None
        start = scheme.end() if scheme else 0
        value = decode(raw[start:])
        if holds in (Holds.PASSWORD, Holds.PASS, Holds.SECRET):
            value = heuristics.Password(value)
        if holds is Holds.DECLARED and TAGGED.fullmatch(value):
            # It was stored before the field was declared, and must now stop counting.
            yield Edit(start, len(raw), MARK)
            return
        if scheme and holds is Holds.AUTHORIZATION:
            holds = Holds.DECLARED if b"=" in value else Holds.TOKEN
        if holds in (Holds.ONE_USE, Holds.SIGNATURE) and self._is_convincing(holds, value):
            yield from _one_use(start, len(raw), value)
        elif value in self.certain or self._is_convincing(holds, value):
            yield from self._credential(scheme, len(raw), value)
        elif _is_doubtful(holds, value):
            yield from hide(start, len(raw), value, counts=not any(patterns.find_formats(value)))

    def listed(self, holds: Holds, raw: bytes, decode: Decode = bytes) -> Iterator[Edit]:
        """Judges an item of a list under a secret's name, which may also be a key's title or an error message."""
        if holds is not Holds.PASS:
            is_sure = holds in (Holds.PASSWORD, Holds.TOKEN, Holds.SECRET)
            yield from self.field(Holds.PERHAPS if is_sure else holds, raw, decode)

    def paired(self, holds: Holds, raw: bytes, decode: Decode = bytes) -> Iterator[Edit]:
        """Judges the second of two strings. It may be the first one's value, or just another name."""
        value = decode(raw)
        if _SCHEME.match(raw) or _COOKIE.match(raw) or heuristics.is_random(value) or value in self.certain:
            yield from self.field(holds, raw, decode)

    def header(self, holds: Holds, raw: bytes) -> Iterator[Edit]:
        """Edits to the value of a header. That of a credential header is a secret whatever it looks like."""
        if holds in (Holds.COOKIES, Holds.SET_COOKIE):
            yield from self._cookies(holds, raw)
        elif holds in DOUBTFUL:
            edits = list(self.field(holds, raw))
            if not edits and holds is Holds.HANDLE and not heuristics.is_symbol(raw):
                edits += hide(0, len(raw), raw, counts=len(raw) >= heuristics.SHORTEST_TAGGED)
            yield from edits
        else:
            scheme = _SCHEME.match(raw) or (_ANY_SCHEME.match(raw) if holds is Holds.AUTHORIZATION else None)
            yield from self._credential(scheme, len(raw), raw[scheme.end() :] if scheme else raw)

    def _credential(self, scheme: re.Match[bytes] | None, end: int, value: bytes) -> Iterator[Edit]:
        """The edit for what follows a scheme, if there is one. Some schemes hold more than the credential."""
        name, start = (scheme[1], scheme.end()) if scheme else (b"", 0)
        if name.lower() == b"basic" and (pair := _basic_pair(value)):
            yield from _basic(start, end, value, *pair)
        elif signer := _signer(name, value[:2048]):
            yield Edit(start, end, signer if is_placeholder(signer) else placeholder(signer))
        elif scheme and not _PIECE.fullmatch(value) and (inner := self._with_dummies(value)) != value:
            yield Edit(start, end, placeholder(inner), value)
        else:
            yield from hide(start, end, value)

    def _with_dummies(self, value: bytes) -> bytes:
        """`token="short"` as a replay will send it. A secret that is not searched for has not been replaced yet."""
        return _PIECE.sub(lambda piece: placeholders.dummy(piece[0]) if piece[0] in self.certain else piece[0], value)

    def _is_convincing(self, holds: Holds, value: bytes) -> bool:
        if holds is Holds.DECLARED:
            return True
        if heuristics.is_template(value) or heuristics.is_switch(value) or value.startswith(b"-----BEGIN"):
            return False
        if self.in_reply and heuristics.is_stock(value) and value.isalnum():
            return False
        match holds:
            case Holds.PASSWORD:
                return not (_is_about_a_password(value) or (self.in_reply and heuristics.is_caption(value)))
            case Holds.TOKEN | Holds.ONE_USE:
                return len(value.split()) == 1 and not heuristics.is_location(value)
            case Holds.PASS:
                return _is_plain_password(value) and not heuristics.is_random(value)
            case Holds.SECRET if not heuristics.is_credible(value):
                return _is_plain_password(value) and not heuristics.is_constant(value)
            case Holds.SIGNATURE if _A_DIGEST.fullmatch(value):  # By chance, one in many does not look random.
                return True
            case _:
                return holds not in DOUBTFUL and heuristics.is_random(value) and not heuristics.is_solana_address(value)

    def _cookies(self, holds: Holds, raw: bytes) -> Iterator[Edit]:
        if raw and holds is Holds.COOKIES and b"=" not in raw and heuristics.is_random(raw):
            yield from hide(0, len(raw), raw)
        for cookie in _COOKIE.finditer(raw):
            name, value = cookie[1], cookie[2]
            # `login=alice` and `auth_user=bob` say who the user is, and prove nothing.
            is_user = _NAMES_A_USER.search(name) and (heuristics.is_symbol(value) or b"@" in value)
            is_session = _SESSION_COOKIE.search(name) and not (is_user or heuristics.is_switch(value))
            if is_session or value in self.certain:
                yield from hide(*cookie.span(2), value)
            elif heuristics.is_credible(value) or len(value) > _LONGEST_PREFERENCE:
                yield from hide(*cookie.span(2), value, counts=not any(patterns.find_formats(value)))
            if holds is Holds.SET_COOKIE:
                return


def _is_plain_password(value: bytes) -> bool:
    is_one_piece = len(value.split()) == 1 and not value.startswith((b"{", b"["))
    return is_one_piece and not (heuristics.is_verdict(value) or heuristics.is_location(value))


def _is_about_a_password(value: bytes) -> bool:
    is_about = b" " in value and _ABOUT_A_PASSWORD.search(value) and not heuristics.owns_a_password(value)
    return bool(is_about) and not any(map(heuristics.is_credible, value.split()))


def _is_doubtful(holds: Holds, value: bytes) -> bool:
    if holds in (Holds.PASSWORD, Holds.TOKEN, Holds.ONE_USE) or not heuristics.is_credible(value):
        return False
    if holds is Holds.KEY:
        return value.endswith(b"=") or not any(mark in value for mark in b"/:")
    return not (heuristics.is_solana_address(value) or (holds is Holds.CODE and heuristics.is_constant(value)))


def _signer(scheme: bytes, value: bytes) -> bytes:
    if _SIGNER_FIRST.fullmatch(scheme) and b"=" not in value.rstrip(b"=") and b":" in value:
        return value.partition(b":")[0]
    if b"=" not in value and b"/" not in value:
        return b""
    return next((unquote_to_bytes(found[1]) for pattern in _SIGNED if (found := re.search(pattern, value))), b"")


def _basic_pair(encoded: bytes) -> tuple[bytes, bytes] | None:
    try:
        user, colon, password = b64decode(encoded, validate=True).partition(b":")
    except ValueError:
        return None
    return (user, password) if colon else None


def _basic(start: int, end: int, encoded: bytes, user: bytes, password: bytes) -> Iterator[Edit]:
    """The result is still valid Basic credentials. The user stays, unless that is or may be the key."""
    secret = b"" if has_placeholder(user + password) else BASIC + encoded
    has_password = password not in _NO_PASSWORD
    if (not has_password or heuristics.is_credible(user)) and user and not is_placeholder(user):
        secret, user = user if heuristics.is_random(user) else secret, placeholder(user)
    if has_password and not is_placeholder(password):
        secret, password = password if heuristics.is_distinctive(password) else secret, placeholder(password)
    if (replacement := b64encode(user + b":" + password)) != encoded:
        yield Edit(start, end, replacement, secret)


def _one_use(start: int, end: int, value: bytes) -> Iterator[Edit]:
    """Hides a signature, which may differ with each request, and so is no user's identity."""
    if value and not is_placeholder(value):
        yield Edit(start, end, placeholders.signature(value), value)


_ENDS_A_NAME = rb"""(?=\]?\\{0,15}["']|[>:=]| (?:=|(?:value|content|type)=%s))"""
# A space alone ends only the name of an option, so that the same words in prose cost nothing.
_ENDS_AN_OPTION = {
    "keys?": b"|(?<=-key )|(?<=-apikey )",
    "tokens?": b"|(?<=-token )",
    "secret": b"|(?<=-secret )",
    "pass(?:words?|wd|phrase)?": b"|(?<=-password )|(?<=-passwd )|(?<=-passphrase )",
}
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789_-"
_ESCAPE_TAIL = re.compile(rb"u[0-9a-f]{4}|[nrt]")
_SPACE = rb"(?:\s|\\{1,8}[nrt]){0,64}+"

# A value opens with the quote that closed its name. Any other quote is the end of the string around them.
_MEMBER = re.compile(rb"""(\\{0,15})(["'])%s:%s(?:(\1\2)|(?=[-\d\[{]))""" % (_SPACE, _SPACE))
# The name is itself a value: `{"name": "API_KEY", "value": "..."}`, or `["Authorization", "..."]`.
_TITLED = re.compile(rb"""(\\{0,15})(["'])%s,%s\1\2[Vv]alue\1\2%s:%s(\1\2)""" % ((_SPACE,) * 4))
_NEXT_STRING = re.compile(rb"""(\\{0,15})(["'])%s,%s\1\2""" % (_SPACE, _SPACE))
_OPENS_A_PAIR = re.compile(rb"""[\[(]%s\\{0,15}["']\Z""" % _SPACE)
_OPENS_A_CALL = re.compile(rb"""\(%s\\{0,15}["']\Z""" % _SPACE)
_ITEM = re.compile(rb"""[\[,]%s(\\{0,15})(["'])""" % _SPACE)
_PART = re.compile(rb'"\r\n(?:[^\r\n]{1,256}+\r\n){0,8}+\r\n')
_ELEMENT = re.compile(rb">\s*+([^<>\s\"]++)\s*+<\\*+/")
_IN_URL = re.compile(rb"=((?:[^\s&;#\"'`<>()\[\],\\]|\\++(?:/|u00(?:2[bB]|3[dD])))*+)")
_BEFORE_PARAMETER = (b"?", b"&", b"#", b"&amp;", b"\\u0026")
_LOOSE_VALUE = rb"""(?:\\{0,15}["'])?(?:(?i:bearer|basic|token) )?([\w.~+/|-]{1,4096}+={0,2})(?![(\[])"""
_ASSIGNED = re.compile(rb" ?[:=] ?" + _LOOSE_VALUE)
_AFTER_OPTION = re.compile(rb"(?: ?[:=] ?| (?![-|]))" + _LOOSE_VALUE)
_PAIR = re.compile(rb"(?<![^&])([^&=]*+)=([^&]*+)")
_LAST_SUBSCRIPT = re.compile(r"\[([^\[\]]+)\]\Z")
_LONGEST_REREAD = 4096

# `Server=db;Password=x;`, libpq's `host=db password=x` and Redis's `db:6379,password=x`.
_AFTER_SETTING = re.compile(
    rb"=(?!\s)[^;=\n]{0,200}+;++(?:\s|\\++[rn]){0,8}+(?:[A-Z][\w :]{0,24} )?\Z|://[^\s;]{1,200};\Z"
)
_SETTING = re.compile(
    rb"""\s?=\s?(?:\{((?:[^}\n]|\}\}){1,512}+)\}|'([^'\n]{1,512}+)'|\\*+"(?![,:}\]\s])([^"\\\n]{1,512}+)\\*+\""""
    rb"""|((?:[^;"\\\n]{1,128}+(?=;)|[^\s;"\\]{1,512}+)))(;\s?[A-Za-z][\w ]{0,30}=)?"""
)
_LIBPQ_NAME = rb"\b(?:host|hostaddr|port|user|dbname|sslmode)="
_AFTER_LIBPQ = re.compile(_LIBPQ_NAME + rb"[^\s,;]{1,200} \Z")
_LIBPQ = re.compile(rb"""=(?:'([^'\n]{1,512}+)'|([^\s"'\\]{1,512}+))( %s)?""" % _LIBPQ_NAME)
_AFTER_REDIS = re.compile(rb"\w:\d{2,5},(?:\w++=[^\s,]*+,)*+\Z")
_REDIS = re.compile(rb"""=([^\s,"'\\]{1,512}+)""")
_A_CALL = re.compile(rb"[A-Za-z_][\w.]*+(?:\(.*\)|\[.*\])")
# A line of YAML or of a `.env` file, perhaps numbered or in a JSON string: `  password: x`, `DB_PASSWORD=x`.
_STARTS_A_LINE = re.compile(
    rb"""(?:\A|\n|\\n|[:,\[] ?\\{0,15}")(?:[^A-Za-z\n"\\]|\\{1,8}+t){0,48}+(?:export |(?:[a-z]{1,20}\.){1,5})?\Z"""
)
_REST_OF_A_LINE = re.compile(
    rb"""(?::[ \t]{1,32}+|(?<=[A-Z])=)(?:\\{0,15}["'](?![,:}\]\s])(%(quoted)s{1,128}+)\\{0,15}["'],?"""
    rb"""|(%(bare)s{4,128}+))"""
    rb"""(?=[ \t]{0,32}+(?:[\r\n]|\\{1,8}+[rn]|\\{0,15}"|\Z)|[ \t]{1,32}+#)"""
    % {b"quoted": rb"""(?:[^\n"'\\]|\\u[0-9a-f]{4})""", b"bare": rb"""(?:[^\s"'\\]|\\u[0-9a-f]{4})"""}
)
# `--password x` or `PGPASSWORD=x` in a command that is one string.
_OPTION_VALUE = re.compile(
    rb"""[= ](?!name\b)(?:\\{0,15}["']([\w@#!](?:[^\n"'\\]|'(?=\w)){3,127}+)\\{0,15}["']|%s)""" % patterns.SHELL_VALUE
)
# A plain word after `--password ` may be the rest of a sentence, so what stands before it must read as a command: a
# program or an option and then no word of prose, or a line that is continued.
_PROSE = (
    rb"(?:an?|the|and|or|with(?:out)?|use|using|via|pass|see|if|when|that|to|of|for|is|no|not|must|will|should|only"
    rb"|instead|(?:option|flag|argument|parameter|need|require|take)s?)(?![\w-])"
)
_PLAIN_WORD = re.compile(rb"(?!%s)([A-Za-z_-]++)[.:)]*+|[A-Za-z_-]++[.:)]*+" % _PROSE)
_STARTS_A_COMMAND = re.compile(
    rb"""(?:(?:\A|[\n"`;&|($]|\\n|: |(?<!\w)') *+(?!%(prose)s)(?:[a-z./][\w./-]*+|[A-Z_]++=\S*+)| -[\w-]++)"""
    rb"""(?: ++(?!%(prose)s)(?:[^\s"'\\]++|\\*+["'][^"'\\\n]*+\\*+["'])++)*+ \Z| \\(?:\n|\\++n) *+\Z"""
    % {b"prose": _PROSE}
)
_ONLY_PROMPTS = re.compile(rb"\b(?:psql|pg_\w++) [^\n;&|]*+\Z")  # PostgreSQL's `--password` takes no value.
# YAML's tags and references, and what follows `password:` in code: a type, a variable or an expression.
_IS_CODE = re.compile(
    rb"\A[!&*|>]|[(\[{]|[,;]\Z|\A[A-Za-z_]\w*+\.[A-Za-z_.]++\Z|(?:[a-z]P|_p)(?:ass|wd)|\Apassword[A-Z_]"
    rb"|[a-z](?:Str|String|Bytes|Field|Type)\Z|\A(?i:bytes|text|varchar|unknown|input|value|hash(?:ed)?|pass|passwd)\Z"
)
# `<input name="csrf_token" value="...">`, with its attributes in any order.
_NAME_ATTRIBUTE = re.compile(rb"""(?i)\s(?:name|id) ?= ?(?:\\{0,15}["'])?(?:[\w.\[\]$:-]{0,64}[.\[$:])?\Z""")
_TAG = re.compile(rb"(?i)<(?:input|meta)\s[^<>]{0,8192}+")
_VALUE_ATTRIBUTE = re.compile(
    rb"""(?i)\s(?:value|content) ?= ?(?:\\{0,15}["'])?((?:(?<=["'])(?:[^"'\\]|\\++/)++|[^\s"'\\]++))"""
)
_GRANT = re.compile(rb"grant_type\W{1,24}authorization_code")
_OF_OAUTH = re.compile(rb"""authorization_code|["'](?:%s)\\*+["']""" % "|".join(names.BESIDE_A_CODE).encode())


class FieldFinder:
    def __init__(self, judge: ValueJudge) -> None:
        self.judge = judge
        declared = judge.declared
        self._own = [name.encode().lower() for name in (*declared.fields, *declared.headers, *declared.env) if name]
        endings = [(each.encode(), _ENDS_AN_OPTION.get(each, b"")) for each in names.NAME_ENDINGS]
        endings += [(each, b"|(?<=--%s )" % each) for each in map(re.escape, self._own)]
        self._endings = [re.compile(ending + _ENDS_A_NAME % or_option) for ending, or_option in endings]
        self._cache = None if any(b"," in name for name in self._own) else ScanCache(self._names, _in_the_whole)

    def in_text(self, data: bytes) -> Iterator[Edit]:
        position = 0
        for start, end in self._cache.read(data) if self._cache else self._names(data):
            if end >= position:
                edits, position = self._after_name(data, start, end)
                yield from edits

    def _names(self, data: bytes) -> list[Span]:
        """Where the names that may announce a secret start and end, in order."""
        lower = data.lower()
        ends = {found.end() for ending in self._endings for found in ending.finditer(lower)}
        return [(self._name_start(lower, end), end) for end in sorted(ends)]

    def in_form(self, data: bytes, *, key_is_secret: bool = False) -> Iterator[Edit]:
        """Reads what is known to be a query or a form, where only `&` ends a value."""
        for pair in _PAIR.finditer(data):
            name = unquote(pair[1].decode("latin-1"))
            holds = field_holds(name, self.judge.declared, parameter=True)
            if not holds and (inner := _LAST_SUBSCRIPT.search(name)):
                holds = field_holds(inner[1], self.judge.declared)
            if holds is Holds.KEY and key_is_secret:
                holds = Holds.TOKEN
            elif holds is Holds.CODE:
                holds = _code_holds(data, pair.start(2), is_parameter=True)
            if holds:
                decode = _form_value if holds in (Holds.PASSWORD, Holds.DECLARED) else unquote_to_bytes
                yield from shifted(self.judge.field(holds, pair[2], decode), pair.start(2))

    def _name_start(self, lower: bytes, end: int) -> int:
        before = lower[max(0, end - 64) : end]
        start = end - len(before) + len(before.rstrip(_NAME_BYTES))
        if lower[start - 1 : start] == b"\\" and (escape := _ESCAPE_TAIL.match(lower, start, end)):
            start = escape.end()
        return min([start, *(end - len(name) for name in self._own if lower.endswith(name, 0, end))])

    def _after_name(self, data: bytes, start: int, end: int) -> tuple[list[Edit], int]:
        """The edits to the value of the name at `start:end`, and where to look for the next name."""
        in_url = data[end : end + 1] == b"=" and data.endswith(_BEFORE_PARAMETER, 0, start)
        name, declared = data[start:end].decode(errors="replace"), self.judge.declared
        is_option = name.startswith("--") and data[end] in b"= "
        if is_option and data[end] in b" " and not names.flag_holds(name, declared):
            return [], end
        holds = field_holds(name, declared, parameter=in_url) or (is_option and field_holds(name[2:], declared))
        if holds is Holds.CODE:
            holds = _code_holds(data, end, is_parameter=in_url)
        if not holds:
            return [], end

        def judged(holds: Holds, span: Span, decode: Decode = bytes) -> tuple[list[Edit], int]:
            return list(shifted(self.judge.field(holds, data[slice(*span)], decode), span[0])), span[1]

        if attribute := _attribute_beside(data, start):
            return judged(holds, attribute.span(1), _html_value)[0], end
        if member := _MEMBER.match(data, end) or _TITLED.match(data, end):
            return self._member(holds, data, member) if data.endswith((b'"', b"'", b"."), 0, start) else ([], end)
        if (second := _NEXT_STRING.match(data, end)) and (rule := self._rule_for_next(holds, data, start, second)):
            edits, stop = _string(rule, data, second)
            return edits, stop if edits or stop - end > _LONGEST_REREAD else end
        if data.endswith(b' name="', 0, start) and (part := _PART.match(data, end)):
            stop = data.find(b"\r\n--", part.end())
            return judged(holds, (part.end(), len(data) if stop < 0 else stop))
        if data.endswith((b"<", b":"), 0, start) and (found := _ELEMENT.match(data, end)):
            return judged(holds, found.span(1))
        if in_url and (found := _IN_URL.match(data, end)):
            return judged(holds, found.span(1), lambda raw: unquote_to_bytes(spellings.unescape(raw)))
        if span := _setting_after(holds, data, start, end):
            return judged(Holds.PASSWORD, span)
        span = _password_on_a_line(data, start, end) if holds is Holds.PASSWORD else None
        if span and (on_a_line := judged(holds, span, spellings.unescape))[0]:
            return on_a_line
        if holds is Holds.PASS or not (found := (_AFTER_OPTION if is_option else _ASSIGNED).match(data, end)):
            return [], end
        if holds is Holds.DECLARED or found[1] in self.judge.certain:
            return judged(Holds.DECLARED, found.span(1))
        # This may be code, as in `api_key=api_key`, so the value must speak for itself.
        secret = found[1] if heuristics.is_random(found[1]) else b""
        if holds in (Holds.ONE_USE, Holds.SIGNATURE):
            return list(_one_use(*found.span(1), secret)), found.end()
        return list(hide(*found.span(1), secret, counts=holds in DOUBTFUL)), found.end()

    def _rule_for_next(self, holds: Holds, data: bytes, start: int, second: re.Match[bytes]) -> _Rule | None:
        """Chooses the rule for the item after a name, as in `["Authorization", X]` and `["mysql", "--password", X]`."""
        before = max(0, start - 96)
        if not data.startswith(b"--", start) or _OPENS_A_CALL.search(data, before, start):
            return partial(self.judge.paired, holds) if _OPENS_A_PAIR.search(data, before, start) else None
        of_flag = names.flag_holds(data[start : second.start()].decode(errors="replace"), self.judge.declared)
        return partial(self.judge.field, of_flag) if of_flag and not data.startswith(b"--", second.end()) else None

    def _member(self, holds: Holds, data: bytes, member: re.Match[bytes]) -> tuple[list[Edit], int]:
        start, escapes = member.end(), len(member[1])
        if member[3]:
            found, end = _string(partial(self.judge.field, holds), data, member)
            # A value that is left alone may be JSON with secrets of its own.
            return found, end if found or end - start > _LONGEST_REREAD else start
        if digits := spellings.NUMBER_TOKEN.match(data, start):
            is_secret = is_secret_number(holds, digits[0]) and not has_placeholder(digits[0])
            return [Edit(start, digits.end(), number(digits[0]))] if is_secret else [], digits.end()
        if holds is not Holds.DECLARED:
            return self._items(holds, data, start, member)
        if data.startswith(b"-", start) or member[2] != b'"':
            return [], start
        found, end = [], start
        for start, end, is_string in spellings.json_scalars(data, member.end(), escapes):
            if is_string:
                found += [Edit(*edit[:3]) for edit in hide(start, end, spellings.unescape(data[start:end], escapes))]
            elif not has_placeholder(data[start:end]):
                found.append(Edit(start, end, number(data[start:end])))
        return found, end

    def _items(self, holds: Holds, data: bytes, start: int, member: re.Match[bytes]) -> tuple[list[Edit], int]:
        """Judges the strings that a list starts with."""
        found: list[Edit] = []
        end = start
        while (item := _ITEM.match(data, end)) and item.group(1, 2) == member.group(1, 2):
            edits, stop = _string(partial(self.judge.listed, holds), data, item)
            if not edits and item[2] in data[item.end() : stop]:
                break  # It may be JSON with secrets of its own.
            found += edits
            end = stop + len(item[1]) + 1
        return found, end if found else start


def _code_holds(data: bytes, position: int, *, is_parameter: bool) -> Holds | None:
    """What a `code` is follows from what stands around it."""
    near = data[max(0, position - 256) : position + 2048]
    if _GRANT.search(near):
        return Holds.TOKEN
    return Holds.CODE if is_parameter or _OF_OAUTH.search(near) else None


def _attribute_beside(data: bytes, start: int) -> re.Match[bytes] | None:
    """The value of the HTML field whose name begins at `start`."""
    if not _NAME_ATTRIBUTE.search(data, max(0, start - 96), start):
        return None
    tag = _TAG.match(data, max(0, data.rfind(b"<", max(0, start - 4096), start)))
    return _VALUE_ATTRIBUTE.search(data, *tag.span()) if tag and tag.end() > start else None


def _setting_after(holds: Holds, data: bytes, start: int, end: int) -> Span | None:
    """Where the value is, if the name at `start:end` is that of the password in a connection string."""
    if holds is not Holds.PASSWORD and data[start:end].lower() != b"pwd":
        return None
    if data.endswith((b"(", b",", b", "), 0, start):  # As between the arguments in code.
        found = _REDIS.match(data, end)
        return found.span(1) if found and _AFTER_REDIS.search(data, max(0, start - 256), start) else None
    for before, after in ((_AFTER_LIBPQ, _LIBPQ), (_AFTER_SETTING, _SETTING)):
        if found := after.match(data, end):
            *values, more = range(1, after.groups + 1)
            if found[more] or before.search(data, max(0, start - 256), start):
                group = next(group for group in values if found[group])
                is_folder = data[start:end] == b"PWD" and found[group].startswith(b"/")
                return None if is_folder or _A_CALL.fullmatch(found[group]) else found.span(group)
    return None


def _password_on_a_line(data: bytes, start: int, end: int) -> Span | None:
    """Where the value is, if the name at `start:end` starts a line with only a password, or is part of a command."""
    found = _REST_OF_A_LINE.match(data, end)
    if not (found and _STARTS_A_LINE.search(data, max(0, start - 160), start)):
        found = _in_a_command(data, start, end)
    if not found:
        return None
    value = found[1] or found[2]
    if (found[2] and _IS_CODE.search(value)) or heuristics.is_stock(value) or heuristics.is_caption(value):
        return None
    return found.span(1 if found[1] else 2)


def _in_a_command(data: bytes, start: int, end: int) -> re.Match[bytes] | None:
    """The value of the option or variable at `start:end`, unless it may be prose or an argument in code."""
    if not (found := _OPTION_VALUE.match(data, end)):
        return None
    if not data.startswith(b"--", start):
        is_code = data.endswith((b"(", b", ", b"/"), 0, start) or data.startswith(b",", found.end())
        return found if data[start:end].isupper() and data[end] in b"=" and not is_code else None
    if found[2] and data[end] in b" " and (word := _PLAIN_WORD.fullmatch(found[2])):
        before = data, max(0, start - 200), start
        return found if word[1] and _STARTS_A_COMMAND.search(*before) and not _ONLY_PROMPTS.search(*before) else None
    return found


def _html_value(raw: bytes) -> bytes:
    return html.unescape(spellings.unescape(raw).decode("latin-1")).encode("latin-1", "replace")


def _in_the_whole(parts: Parts[list[Span]]) -> list[Span]:
    return [(offset + start, offset + end) for offset, spans in parts for start, end in spans]


def _string(rule: _Rule, data: bytes, opening: re.Match[bytes]) -> tuple[list[Edit], int]:
    """The edits to the string that follows `opening`, whose first groups are its escapes and quote, and its end."""
    start, escapes = opening.end(), len(opening[1])
    end, closed = spellings.string_end(data, start, escapes, opening[2])
    edits = shifted(rule(data[start:end], partial(spellings.unescape, escapes=escapes)), start)
    return [edit if closed else edit._replace(secret=b"") for edit in edits], end


def _form_value(raw: bytes) -> bytes:
    return unquote_to_bytes(raw.replace(b"+", b" "))
