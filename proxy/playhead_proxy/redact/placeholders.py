"""What stands in for a secret. A placeholder tells the secret's public shape and its identity, and nothing more.

    sk-proj-  PlayheadRedacted  IdRtkhvjmsqoigrp  Len56x
    head      mark              suffix            size

The head is a vendor's prefix, or a JWT's header and claims. The suffix is `Id` and the credential's identity, or `Hash`
and a digest for a *doubtful* value, which may be no secret at all, or `Sig` and a digest for a signature, which may be
made anew for each request. A *bare* placeholder has no suffix and stands for any credential, as in a run in format 1.
The size is that of the original, and is noted only in a reply that may count its own bytes. The mark and the suffix are
letters, so they are the same in JSON, XML and URLs, and they are valid base64.

An identity is fourteen letters, of which the first says how the rest was made:

- `R`: a digest of a value that a machine made up. Nobody can guess such a value, so any machine may compute this.
- `M`: a value that a person may have made up, where a plain digest would let someone test guesses. It is numbered with
  a private key that stays in the user's home folder and is in no store or fixture. Four letters name the key.
- `N`: the same for a value of digits. It is nine digits, so that its placeholder can be a number.
"""

import logging
import os
import re
import secrets
import tempfile
from base64 import urlsafe_b64encode
from binascii import hexlify
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from heapq import merge
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from playhead_proxy.redact import key_formats
from playhead_proxy.wire.edits import Edit, apply

logger = logging.getLogger(__name__)

# They are not hexadecimal digits, which matching would take for an id.
_LETTERS = bytes.maketrans(b"0123456789abcdef", b"ghijklmnopqrstuv")
_PIECE = re.compile(rb"[A-Z]?[a-z]{3,}+|[A-Z]{4,}+(?![a-z])|\d{2}|[A-Za-z\d]")
_UNSAYABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|q(?!u)|[jqxz].*[jqx]|\A[b-df-hj-np-tv-xz]+\Z")
_KEY_LETTERS = {"M": slice(1, 5), "N": slice(5, 8)}
_STRONG = 14
_KEY_SIZE = 32

PLACEHOLDER = "PlayheadRedacted"
MARK = PLACEHOLDER.encode()

_NUMBER_MARK = b"7529432"
NUMBER = _NUMBER_MARK + b"373322833"
"""The bare placeholder of a number: the mark on a telephone keypad. A double holds it exactly."""
# Ciphers check the length of a 256-bit key.
_HEX_MARK = MARK.hex().encode()
_HEX_KEY = re.compile(rb"(0x)?[0-9a-fA-F]{64}")
_BASE64_KEY = re.compile(rb"[\w+/-]{43}=")

MARKS = (MARK, _NUMBER_MARK, _HEX_MARK)
"""Every placeholder holds one of these."""
_TEXT_MARKS = tuple(mark.decode() for mark in MARKS)

_ID = rb"Id[RMN][g-v]{13}"
SIGNATURE = MARK + b"Sig"
TAGGED = re.compile(MARK + rb"Hash[g-v]{8}")
_LARGEST_SIZE = 9999
_IN_LETTERS = re.compile(
    MARK
    + rb"(%s|Hash[g-v]{8}|Sig[g-v]{9})?(?:(?:A{27}|A{11})(?:=|%%(?:25)?3[Dd]|\\+u003[Dd])?)?(?:Len(\d{1,4})x)?" % _ID
)
_IN_DIGITS = re.compile(_NUMBER_MARK + rb"(\d{9})")
_IN_HEX = re.compile(_HEX_MARK + rb"([0-9a-f]{32})")

# Format 1 has this token, whose claims say nothing, in the place of every JWT.
_ANY_JWT = b"".join(
    urlsafe_b64encode(part).rstrip(b"=") + b"."
    for part in (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"redacted","iat":1700000000,"exp":4102444800}')
)
_VENDORS = [prefix for prefixes, _ in key_formats.VENDOR_KEYS.values() for prefix in prefixes]
_PREFIXES = tuple(sorted((_ANY_JWT, *(prefix.encode() for prefix in _VENDORS)), key=len, reverse=True))


class FoundPlaceholder(NamedTuple):
    """A placeholder in a text."""

    start: int
    mark: int
    end: int
    suffix: bytes
    size: int | None = None
    is_jwt: bool = False

    @property
    def is_doubtful(self) -> bool:
        return self.suffix.startswith(b"Hash")

    @property
    def identity(self) -> str:
        """The credential's identity. It is empty for a bare or doubtful placeholder."""
        return self.suffix[2:].decode() if self.suffix.startswith(b"Id") else ""

    def plain(self, data: bytes) -> bytes:
        """Its one spelling for comparing: a JWT's claims, the mark and the suffix."""
        return (data[self.start : self.mark] if self.is_jwt else b"") + MARK + self.suffix


def find(data: bytes) -> Iterator[FoundPlaceholder]:
    if not has_placeholder(data):
        return
    floor = 0
    for found in merge(*(form.finditer(data) for form in (_IN_LETTERS, _IN_DIGITS, _IN_HEX)), key=re.Match.start):
        mark, end = found.span()
        if mark < floor:
            continue
        if found.re is _IN_DIGITS:
            yield FoundPlaceholder(mark, mark, end, b"" if found[0] == NUMBER else b"Id" + _from_digits(found[1]))
        elif found.re is _IN_HEX:
            suffix = bytes.fromhex(found[1].decode())
            start = mark - 2 if data.endswith(b"0x", floor, mark) else mark
            yield FoundPlaceholder(start, mark, end, suffix if re.fullmatch(_ID, suffix) else b"")
        else:
            suffix, size = found[1] or b"", int(found[2]) if found[2] else None
            prefix = next((each for each in _PREFIXES if data.endswith(each, floor, mark)), b"")
            may_be_jwt = prefix != _ANY_JWT and data.endswith(b".", floor, mark)
            token = key_formats.jwt_start_before(data, floor, mark) if may_be_jwt else None
            start = mark - len(prefix) if token is None else token
            yield FoundPlaceholder(start, mark, end, suffix, size, is_jwt=token is not None)
        floor = end


def in_jwt_claims(data: bytes, edit: Callable[[bytes], bytes]) -> Iterator[Edit]:
    """A redacted JWT keeps its claims. `edit` is given those of each, as JSON text."""
    for found in find(data) if b"." + MARK in data else ():
        token = data[found.start : found.mark]
        if found.is_jwt and (edited := key_formats.with_jwt_claims(token, edit)) != token:
            yield Edit(found.start, found.mark, edited)


def placeholder(secret: bytes) -> bytes:
    suffix = _suffix(secret)
    if key_formats.jwt_claims(secret) is not None:
        return secret[: secret.rindex(b".") + 1] + MARK + suffix
    if hexadecimal := _HEX_KEY.fullmatch(secret):
        return (hexadecimal[1] or b"") + (MARK + suffix).hex().encode()
    if _BASE64_KEY.fullmatch(secret):
        return (MARK + suffix).ljust(43, b"A") + b"="
    return next((each for each in _PREFIXES if secret.startswith(each)), b"") + MARK + suffix


def _suffix(secret: bytes) -> bytes:
    """A value that is built around other secrets has an identity that follows from theirs."""
    inner = list(find(secret))
    if not inner:
        return b"Id" + identity_of(secret)
    if not any(each.suffix for each in inner):
        return b""
    return b"Id" + identity_of(plain(secret), may_be_guessed=True)


def number(digits: bytes) -> bytes:
    return digits if has_placeholder(digits) else _NUMBER_MARK + _as_digits(digits)


def tagged(value: bytes) -> bytes:
    """Its 32 bits tell values apart, and are far too few to give a random value away."""
    digest = blake2b(_neutral(value), digest_size=4, person=b"playhead")
    inner = (MARK + each.suffix for each in find(value) if each.identity)
    return b"".join([MARK, b"Hash", hexlify(digest.digest()).translate(_LETTERS), *inner])


def signature(value: bytes) -> bytes:
    """Its digest tells the signatures of one run apart. One that could be guessed gets a bare placeholder."""
    return SIGNATURE + identity_of(value)[-9:] if is_strong(value) else MARK


def dummy(secret: bytes) -> bytes:
    return number(secret) if secret.isdigit() else placeholder(secret)


def hide(start: int, end: int, secret: bytes, *, counts: bool = False) -> Iterator[Edit]:
    """`counts` is for a doubtful value, for which no other may stand in."""
    if without_placeholders(secret):
        yield Edit(start, end, tagged(secret) if counts else placeholder(secret), secret)


def sized(edit: Edit, data: bytes) -> Edit:
    """The edit, with the size of what it replaces noted on its placeholder."""
    replaced, new = data[edit.start : edit.end], edit.replacement
    size = len(replaced) + sum(each.size - (each.end - each.start) for each in find(replaced) if each.size)
    if size == len(new) or not 0 < size <= _LARGEST_SIZE or MARK not in new or not is_placeholder(new):
        return edit
    return edit._replace(replacement=new + b"Len%dx" % size)


def without_placeholders(value: bytes) -> bytes:
    return apply(value, [Edit(each.start, each.end, b"") for each in find(value)])


def is_placeholder(value: bytes) -> bool:
    first = next(find(value), None)
    return first is not None and (first.start, first.end) == (0, len(value))


def has_placeholder(value: bytes) -> bool:
    return MARK in value or _HEX_MARK in value or (_NUMBER_MARK in value and bool(_IN_DIGITS.search(value)))


def is_marked(text: str) -> bool:
    return any(mark in text for mark in _TEXT_MARKS)


def identities(text: str) -> set[str]:
    """The identities of the credentials that a redacted text holds."""
    return {each.identity for each in find(text.encode(errors="replace")) if each.identity}


def neutral(text: str) -> str:
    """`text` with the placeholder of every credential, whatever its shape, as the bare `PLACEHOLDER`."""
    return _neutral(text.encode(errors="surrogatepass")).decode(errors="surrogatepass") if is_marked(text) else text


def _neutral(data: bytes) -> bytes:
    return apply(data, [Edit(e.start, e.end, MARK + e.suffix if e.is_doubtful else MARK) for e in find(data)])


def plain(data: bytes) -> bytes:
    """`data` with each placeholder in its plain form."""
    return apply(data, [Edit(each.start, each.end, each.plain(data)) for each in find(data)])


class PrivateKey:
    """The key is read or made when it is first needed, and is written only by a process that records."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._value: bytes | None = None
        self._is_wanted_later = False

    def get(self) -> bytes:
        with self._lock:
            if self._value is None:
                with suppress(OSError, RuntimeError):
                    self._value = _key_file().read_bytes()
                if self._value is None or len(self._value) != _KEY_SIZE:
                    self._value = secrets.token_bytes(_KEY_SIZE)
                self._save()
            return self._value

    def keep(self) -> None:
        """Has the key saved, now or when it is first used, so that a later replay knows the same values again."""
        with self._lock:
            self._is_wanted_later = True
            self._save()

    def _save(self) -> None:
        if not (self._value and self._is_wanted_later):
            return
        # Without the file, a replay treats this machine's runs as it does another machine's.
        try:
            if not (file := _key_file()).exists():
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft:
                    draft.write(self._value)
                    os.link(draft.name, file)
        except (OSError, RuntimeError) as error:
            logger.debug("The private key could not be saved: %s", error)


PRIVATE_KEY = PrivateKey()


def _key_file() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "playhead", "key")


def identity_of(secret: bytes, *, may_be_guessed: bool = False) -> bytes:
    if secret.isdigit():
        return _from_digits(_as_digits(secret))
    if b"\n" in secret:  # A private key is the same however its lines are broken.
        secret = b"".join(secret.split())
    if not may_be_guessed and is_strong(secret):
        return b"R" + hexlify(blake2b(secret, person=b"playhead id").digest())[:13].translate(_LETTERS)
    key = PRIVATE_KEY.get()
    return b"M" + hexlify(blake2b(key).digest()[:2] + blake2b(secret, key=key).digest())[:13].translate(_LETTERS)


def _as_digits(number: bytes) -> bytes:
    """The identity of a number: three digits that name the private key, and six that are made with it."""
    key = PRIVATE_KEY.get()
    of_key, of_value = (int(digest.hexdigest(), 16) for digest in (blake2b(key), blake2b(number, key=key)))
    return b"%03d%06d" % (of_key % 10**3, of_value % 10**6)


def _from_digits(digits: bytes) -> bytes:
    return b"N" + digits.rjust(13, b"0").translate(_LETTERS)


def may_be_the_same(one: str, other: str) -> bool:
    """Whether two unequal identities may still be those of one credential, numbered with two machines' keys."""
    key = _KEY_LETTERS.get(one[0])
    return key is not None and one[0] == other[0] and one[key] != other[key]


def is_made_up(identity: str) -> bool:
    """Whether a person may have made up the credential that has this identity."""
    return identity[:1] in _KEY_LETTERS


def can_be_said(word: str) -> bool:
    return _UNSAYABLE.search(word.lower()) is None


def is_strong(secret: bytes) -> bool:
    """A word counts for two characters and a digit for half of one, since that is about what guessing them takes."""
    pieces = _PIECE.findall(secret[:512])
    size = sum(1 if len(piece) < 3 else 2 if can_be_said(piece.decode()) else len(piece) for piece in pieces)
    return size >= _STRONG and len(set(secret)) >= 10
