"""What a value looks like, for when its name alone does not settle whether it is a secret."""

import re

from playhead_proxy.redact.placeholders import can_be_said, without_placeholders

SHORTEST = 8
"""A shorter value would turn up in text by chance."""
SHORTEST_TAGGED = 12
"""A shorter value could be found from its digest by trying them all."""

_STOCK = re.compile(
    rb"(?i)(?:password|postgres(?:ql)?|change.?(?:me|it)|not.?(?:needed|required|used|set)|placeholder|undefined"
    rb"|disabled|required|optional|anything|whatever|localhost|lm.?studio|minioadmin|localstack|redacted|12345678"
    rb"|(?:sk|test|fake|dummy|mock|your|my|no|api|key|token|secret|here|value|[_-]){1,9}+)"
)
_WORDS = re.compile(rb"(?:(?:[A-Z]?[a-z]{2,12}+(?![a-z])|[A-Z]{1,12}+(?![A-Za-z]))[ ._-]?)++\d{0,4}")
_CONSTANT = re.compile(rb"[A-Za-z]++(?:[_.-](?:[A-Za-z]++|\d{1,5}+))++")
_TOKEN = re.compile(rb"[\w.~+/|:-]{16,}+={0,2}")
_TURN = re.compile(rb"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_CASE_TURN = re.compile(rb"[a-z](?=[A-Z])")
_LONG_RUN = re.compile(rb"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{16}")
_UUID = re.compile(rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_ACCOUNT_ADDRESS = re.compile(rb"0x[0-9a-fA-F]{40}")
_PATH = re.compile(
    rb"\A(?:~?/|\.\.?/|[A-Za-z]:\\|arn:|\w{1,16}://)|\.(?:json|pem|key|p12|txt|ya?ml|csv|pdf|png|jpe?g)\Z"
)
_BASE64_KEY = re.compile(rb"(?=[^A-Z]*+[A-Z])(?=[^\d+]*+[\d+])[A-Za-z0-9+/]{40,}+={0,2}")
_ROOTED_KEY = re.compile(rb"/(?=\D*+\d)[\w+-]{16,}+={0,2}")
_ONE_WORD = re.compile(rb"[A-Za-z][a-z]{0,14}|[A-Z]{1,15}|[\w.-]{1,7}")
_ONE_PIECE = re.compile(rb"[\w.~+|-]{%d,}+={0,2}" % SHORTEST_TAGGED)
_KINDS = tuple(re.compile(kind) for kind in (rb"[a-z]", rb"[A-Z]", rb"\d"))
_SAYS_SECRET = re.compile(rb"(?i)key(?![a-z])|secret(?!ar)|token(?![a-z])|passw|cookie")
_LONGEST_WORD = 14
# A longer word is told from several that are run together by its ending.
_LONG_WORD = re.compile(
    r"(?i)\w{11,20}(?:[st]ion|ment|ness|it(?:y|ie)|[lg]y|ing|ive|ous|[ai]ble|[ae]n(?:ce|t)|is[mt]|ic|[cn]al|i[sz]ed?"
    r"|[at]ted|ship|ward|ure|ung|[hk]eit)s?"
)
_JOINERS = frozenset({"a", "and", "by", "for", "in", "of", "the", "to"})
_ABOUT_PASSWORDS = re.compile(
    r"(?i)\b(?:pass ?(?:word|phrase|code)s?|passwort|kennwort|mot de passe|contraseña|clave|senha|palavra-passe"
    r"|wachtwoord|lösenord|passord|adgangskode|salasana|hasło|heslo|jelszó|parola|şifre|пароль|kata sandi|mật khẩu"
    r"|confirm[a-z]{0,5}|required|invalid|incorrect|blank|too (?:short|long|weak|common|similar)|characters"
    r"|this (?:field|value)|must (?:be|contain|have|include|match|not)|(?:not|n't) (?:be empty|match|valid))\b"
    r"|密码|密碼|パスワード|비밀번호|كلمة المرور|סיסמה|पासवर्ड"
)
_FIELD_NAME = re.compile(
    rb"(?i)(?:access|api|auth|bearer|client|confirm(?:ation)?|cookies?|csrf|id|key|name|new|old|page|password|primary"
    rb"|private|public|refresh|reset|secret|session|token|type|user|[._-])++"
)

is_switch = re.compile(rb"(?i)true|false|yes|no|on|off|none|null|enabled|disabled").fullmatch
is_solana_address = re.compile(rb"[1-9A-HJ-NP-Za-km-z]{43,44}").fullmatch
is_template = re.compile(
    rb"\$\{[^{}]*+\}|\$[A-Z_]++|\$\([^()]*+\)|\{\{[^{}]*+\}\}|\{[\w.]*+\}|<[\w -]*+>|%s|%\(\w++\)s|\*++|\.\.\."
    rb"|(?i:str|string|null|none|true|false|\W{0,2}(?:redacted|filtered|scrubbed)\W{0,2})"
).fullmatch
"""Whether it marks where a secret would go: `${TOKEN}`, `<your key>`, `****`, a type's name."""
is_verdict = re.compile(
    rb"(?i)(?:pass|fail|skip|succe|err|partial|pending|unknown|correct|incorrect|valid|invalid|good|bad|okay|maybe)"
    rb"(?:e?d|ped|ing|ure|ss|eded|or|ly)?|first|second|third|last|final|n/a|(?!\d{4,8}\Z)[\d.:/%+TZ-]++|.{0,3}"
).fullmatch
"""Whether it says how a test went, or which round or time it was, as a field named `pass` often does."""
owns_a_password = re.compile(rb"(?i)(?<!forgot )(?<!reset )(?<!change )\bmy\b").search
"""A caption speaks of `your password`, and a person's passphrase of `my password`."""


class Password(bytes):
    """A secret that was given as a password. A person chose it, so it may be a phrase that prose holds too."""

    __slots__ = ()


def is_stock(value: bytes) -> bool:
    """Whether it is a default or a filler that everyone knows, and that ordinary text may hold."""
    return len(set(value)) < 3 or _STOCK.fullmatch(value) is not None


def is_location(value: bytes) -> bool:
    return _PATH.search(value) is not None and not (_BASE64_KEY.fullmatch(value) or _ROOTED_KEY.fullmatch(value))


def is_symbol(value: bytes) -> bool:
    """Whether it names a thing, as `ETH`, `ethereum` and a public address do."""
    return bool(_ONE_WORD.fullmatch(value) or _ACCOUNT_ADDRESS.fullmatch(value)) and not says_secret(value)


def is_constant(value: bytes) -> bool:
    """Words and small numbers that are joined into a name, such as `RESOURCE_NOT_FOUND`."""
    return _CONSTANT.fullmatch(value) is not None and not is_random(value)


def is_caption(value: bytes) -> bool:
    """Words for a reader that speak of a password, and are not one: `Mot de passe`, `This field may not be blank.`"""
    text = value.decode(errors="replace")
    is_prose = all(char.isalpha() or char in " .,:!?'-" for char in text)
    return is_prose and _ABOUT_PASSWORDS.search(text) is not None and not owns_a_password(value)


def is_word(value: bytes) -> bool:
    """One ordinary word, which prose may hold by chance. A `Password` may be a compound, such as `customer-service`."""
    text = value.decode(errors="replace")
    parts = [part for part in text.split("-") if part not in _JOINERS] if isinstance(value, Password) else [text]
    return 1 <= len(parts) <= 2 and all(map(_is_one_word, parts)) and not says_secret(value)


def _is_one_word(text: str) -> bool:
    is_plain = text.isalpha() and text in (text.lower(), text.capitalize(), text.upper())
    return is_plain and (len(text) <= _LONGEST_WORD or bool(_LONG_WORD.fullmatch(text))) and can_be_said(text)


def is_searchable(secret: bytes) -> bool:
    """Whether a value that is known to be a secret is worth looking for elsewhere."""
    return len(secret) >= SHORTEST and not (is_stock(secret) or is_template(secret))


def says_secret(value: bytes) -> bool:
    """Whether it calls itself a secret, as those that people make up tend to."""
    return _SAYS_SECRET.search(value) is not None and not _FIELD_NAME.fullmatch(value)


def is_distinctive(value: bytes) -> bool:
    """Whether the value is so unusual that a copy of it is no coincidence."""
    if not is_searchable(value) or len(value.split()) != 1 or _ACCOUNT_ADDRESS.fullmatch(value):
        return False
    return len(value) >= 20 or not (value.isdigit() or _WORDS.fullmatch(value))


def is_random(value: bytes) -> bool:
    """Whether a machine made it up, so that it is not a word, an identifier in code, a path or a public address."""
    value = without_placeholders(value)
    if not _TOKEN.fullmatch(value) or is_location(value) or _ACCOUNT_ADDRESS.fullmatch(value):
        return False
    sample = value[:256]
    turns = len(_TURN.findall(sample))
    if turns * 8 >= min(len(sample), 32) + 8 or len(_CASE_TURN.findall(sample)) * 5 > len(sample):
        return True
    return _LONG_RUN.search(sample) is not None and (turns > 2 or not _CASE_TURN.search(sample))


def is_credible(value: bytes) -> bool:
    """Whether it could be a credential that a machine or a person made up. Many keys of records pass too."""
    if is_random(value):
        return True
    value = without_placeholders(value)
    if not _ONE_PIECE.fullmatch(value) or is_stock(value) or is_location(value) or _ACCOUNT_ADDRESS.fullmatch(value):
        return False
    lower, upper, digit = (kind.search(value) is not None for kind in _KINDS)
    if _UUID.fullmatch(value) or (lower and upper and digit):
        return True
    if len(value) >= 16 and ((digit and (lower or upper)) or (upper and not lower and not value.isalpha())):
        return True
    return says_secret(value) and (digit or not value.isalpha() or len(value) >= 16)
