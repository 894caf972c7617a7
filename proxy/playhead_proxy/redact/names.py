"""Which names of fields and headers announce a secret. Names are compared in lower case, without punctuation."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache


@dataclass(frozen=True)
class Declared:
    """What the user declared in settings. Names are case-insensitive."""

    env: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    """Names in JSON, forms and queries."""
    patterns: tuple[re.Pattern[str], ...] = ()
    """The secret is group 1 if there is one, else the whole match."""
    keep: tuple[str, ...] = ()
    """Names of variables, headers or fields that are not secrets though they look so."""


NOTHING_DECLARED = Declared()


class Holds(Enum):
    """What a name says about its value."""

    DECLARED = auto()
    """Anything, objects and arrays too."""
    PASSWORD = auto()
    """Any text or number."""
    TOKEN = auto()
    """Any text with no space in it."""
    PERHAPS = auto()
    """A secret if it looks random. If it is only credible, it is doubtful: it is redacted, but counts in matching."""
    SECRET = auto()
    """The same, or any plain text with no space in it, unless that is the name of a vault's entry."""
    PASS = auto()
    """Any text with no space in it, unless that is a verdict. A random value is doubtful: it may be a ticket's id."""
    HANDLE = auto()
    """Doubtful if it is credible. As often as not, it stands for a card, a page or a coin."""
    KEY = auto()
    """The same, unless it is a path, as the keys of records are."""
    ONE_USE = auto()
    """Any text with no space in it, made anew for each request."""
    SIGNATURE = auto()
    """The same, if it looks random."""
    CODE = auto()
    """Doubtful if it is credible, unless it is words, as an error's code is. In OAuth's grant it is a token."""
    AUTHORIZATION = auto()
    """A scheme, then a secret."""
    COOKIES = auto()
    SET_COOKIE = auto()


_KEY_KINDS = "api|secret|secretaccess|private|subscription|sharedaccess|license|master"
_TOKEN_KINDS = "access|refresh|auth|authorization|bearer|session|security|api|identity|private|bot"
TOKEN_ISSUERS = "github|gh|gitlab|slack|hf|vault"
TRADES = "sell|buy|swap|trade|base|quote"
"""Before `token`, these speak of a coin."""
_ANTI_FORGERY = (
    r".*(?:[cx]srf(?:middleware|prevention)?(?:token|key)?|(?:authenticity|verification)token|antiforgery(?:token)?)"
    r"|(?:jenkins)?crumb|x?wpnonce"
)

# Each pattern is matched against the whole name, and the first that fits decides.
_FIELDS = (
    (r"(?:has|is|needs|requires?|forgot|show|hide|use)(?:password|apikey|secret)", None),
    (r".*(?:password|passwd|passphrase)|(?:db|user|smtp)pass|passcode", Holds.PASSWORD),
    (rf".*(?:{_KEY_KINDS})key|.*(?:{_TOKEN_KINDS})token", Holds.TOKEN),
    (rf"(?:id|subject|actor|jwt|xvault|{TOKEN_ISSUERS})token", Holds.TOKEN),
    (r".*(?:client|api|app|consumer|webhook|signing|shared|token|jwt|key)secret", Holds.TOKEN),
    (r"codeverifier|x(?:amz|goog)signature", Holds.ONE_USE),
    (r"clientassertion|x(?:amz|goog)credential|(?:auth|authorization|device)code|pwd", Holds.TOKEN),
    (_ANTI_FORGERY, Holds.TOKEN),
    (r"secret", Holds.SECRET),
    (r"pass", Holds.PASS),
    (r"jwt|credentials?|.*secret|.*(?:access|account|app|auth|encryption|signing)key", Holds.PERHAPS),
    (rf".*(?:{_KEY_KINDS})keys|.*(?:{_TOKEN_KINDS})tokens|passwords", Holds.PERHAPS),
    (r"token", Holds.HANDLE),
    (r"code", Holds.CODE),
    (r"(?:proxy)?authorization|authentication", Holds.AUTHORIZATION),
    (r"cookie", Holds.COOKIES),
    (r"setcookie", Holds.SET_COOKIE),
)
# In JSON these are ordinary words: the key of a record, the signature of a model's thinking.
_PARAMETERS = (
    (r"accesskey", Holds.TOKEN),
    (r"key|appid", Holds.KEY),
    (r"sig|signature|oauthsignature", Holds.SIGNATURE),
    (r"auth", Holds.PERHAPS),
)
_HEADERS = (
    (r".*authorization|x?authentication", Holds.AUTHORIZATION),
    (r"cookie", Holds.COOKIES),
    (r"setcookie2?", Holds.SET_COOKIE),
    (rf".*(?:page|next|continuation|sync|lock|resume|cursor|client|idempotency|consistency|x(?:{TRADES}))token", None),
    (rf"x?token|.*(?:{_TOKEN_KINDS}|{TOKEN_ISSUERS}|id|csrf|xsrf|user|app|admin|service|secret)token\d*", Holds.TOKEN),
    (_ANTI_FORGERY, Holds.TOKEN),
    (r".*(?:secret|password|passphrase|auth|jwt|jwtassertion)", Holds.TOKEN),
    (rf".*(?:{_KEY_KINDS}|access|auth|app|application|customer)key\d*", Holds.TOKEN),
    (r".*apikeyid|x(?:functions|rapidapi|admin|litellm|pinecone|portkeyvirtual)key|xhoneycombteam", Holds.TOKEN),
    (r"mcpsessionid", Holds.TOKEN),
    (r".*token", Holds.HANDLE),
    (r"x?key", Holds.KEY),
)
DOUBTFUL = (Holds.HANDLE, Holds.KEY, Holds.CODE)
BESIDE_A_CODE = ("state", "session_state", "client_secret", "redirect_uri", "code_verifier")
"""Outside a query, only these make a `code` doubtful."""

NAME_ENDINGS = (
    *("keys?", "tokens?", "secret", "pass(?:words?|wd|phrase)?", "auth(?:orization|entication)?", "cookie"),
    *("sig(?:nature)?", "pwd", "jwt", "credentials?", "code", "srf", "forgery", "crumb", "wpnonce"),
)
"""Text is searched for these patterns, to find the names above. Each starts with a literal, for speed."""

_MAY_BE_ORDINARY = re.compile(r"(?i)_*(?:pass|secret)|(?:\w*_)?pin|--[\w-]*pass\w*")
_PUNCTUATION = re.compile(r"[\W_]+")


def among(name: str, names: tuple[str, ...]) -> bool:
    return bool(names) and name.lower() in map(str.lower, names)


def field_holds(name: str, declared: Declared, *, parameter: bool = False) -> Holds | None:
    """`parameter` is for a name in a query or a form."""
    if among(name, declared.fields):
        return Holds.DECLARED
    if among(name, declared.keep):
        return None
    if among(name, declared.headers) or among(name, declared.env):
        return Holds.PASSWORD
    return _look_up(name[-64:], "parameter" if parameter else "field")


def header_holds(name: str, declared: Declared) -> Holds | None:
    usual = _look_up(name[-64:], "header")
    if among(name, declared.headers):
        return usual if usual and usual not in DOUBTFUL else Holds.DECLARED
    return None if among(name, declared.keep) else usual


def flag_holds(flag: str, declared: Declared) -> Holds | None:
    """Looks up an option of a command, such as `--api-key`."""
    name = flag.lstrip("-")
    holds = None if name.startswith(("no-", "ask-")) else field_holds(name, declared, parameter=True)
    return None if holds is Holds.CODE else holds


def may_be_ordinary(name: str, declared: Declared) -> bool:
    """Whether a plain value under this name, though it is redacted, may be a chip's pin or a kind of ticket.

    So may the word after an option such as `--password`, which in some programs only asks for a prompt.
    """
    return _MAY_BE_ORDINARY.fullmatch(name[-64:]) is not None and not among(name.lstrip("-"), declared.fields)


def is_signature(parameter: str) -> bool:
    return _look_up(parameter[-64:], "parameter") in (Holds.ONE_USE, Holds.SIGNATURE)


def is_credential_header(name: str, declared: Declared = NOTHING_DECLARED) -> bool:
    """Whether it holds nothing but a credential, and so is compared as one."""
    return header_holds(name, declared) not in (None, *DOUBTFUL)


_TABLES = {
    place: [(re.compile(pattern), holds) for pattern, holds in table]
    for place, table in {"field": _FIELDS, "parameter": _PARAMETERS + _FIELDS, "header": _HEADERS}.items()
}


@lru_cache(maxsize=4096)
def _look_up(name: str, place: str) -> Holds | None:
    bare = _PUNCTUATION.sub("", name.lower())
    return next((holds for pattern, holds in _TABLES[place] if pattern.fullmatch(bare)), None)
