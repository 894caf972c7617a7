"""A credential's identity: fourteen letters that tell it from other credentials, and cannot give it away.

The first letter says how the rest was made.

- `R`: a digest of a value that a machine made up. Nobody can guess such a value, so any machine may compute this.
- `M`: a value that a person may have made up, where a plain digest would let someone test guesses. It is numbered with
  a private key that stays in the user's home folder and is in no store or fixture. Four letters name the key.
- `N`: the same for a value of digits. It is nine digits, so that its placeholder can be a number.
"""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from threading import Lock

PATTERN = rb"[RMN][g-v]{13}"

# They are not hexadecimal digits, which matching would take for an id.
_LETTERS = bytes.maketrans(b"0123456789abcdef", b"ghijklmnopqrstuv")
_DIGITS = bytes.maketrans(b"ghijklmnop", b"0123456789")
_PIECE = re.compile(rb"[A-Z]?[a-z]{3,}+|[A-Z]{4,}+(?![a-z])|\d{2}|[A-Za-z\d]")
_UNSAYABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|q(?!u)|[jqxz].*[jqx]|\A[b-df-hj-np-tv-xz]+\Z")
_KEY_LETTERS = {"M": slice(1, 5), "N": slice(5, 8)}
_STRONG = 14
_KEY_SIZE = 32


class PrivateKey:
    """It is read or made when it is first needed, and is written only by a process that records."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._value: bytes | None = None
        self._is_wanted_later = False

    def get(self) -> bytes:
        with self._lock:
            if self._value is None:
                self._value = _read_key() or secrets.token_bytes(_KEY_SIZE)
                self._save()
            return self._value

    def keep(self) -> None:
        """Has the key saved, now or when it is first used, so that a later replay knows the same values again."""
        with self._lock:
            self._is_wanted_later = True
            self._save()

    def adopt(self, value: bytes) -> None:
        self._value = value

    def _save(self) -> None:
        if not (self._value and self._is_wanted_later):
            return
        # Without the file, a replay treats this machine's runs as it does another machine's.
        with suppress(OSError, RuntimeError):
            if not (file := _key_file()).exists():
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft:
                    draft.write(self._value)
                    os.link(draft.name, file)


PRIVATE_KEY = PrivateKey()


def _key_file() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "playhead", "key")


def _read_key() -> bytes | None:
    try:
        key = _key_file().read_bytes()
    except (OSError, RuntimeError):
        return None
    return key if len(key) == _KEY_SIZE else None


def identity_of(secret: bytes, *, may_be_guessed: bool = False) -> bytes:
    if secret.isdigit():
        return identity_of_number(secret)
    if b"\n" in secret:  # A private key is the same however its lines are broken.
        secret = b"".join(secret.split())
    if not may_be_guessed and is_strong(secret):
        return b"R" + letters(blake2b(secret, person=b"playhead id").hexdigest()[:13])
    key = PRIVATE_KEY.get()
    return b"M" + letters(blake2b(key).hexdigest()[:4] + blake2b(secret, key=key).hexdigest()[:9])


def identity_of_number(digits: bytes) -> bytes:
    key = PRIVATE_KEY.get()
    of_key, of_value = (int(digest.hexdigest(), 16) for digest in (blake2b(key), blake2b(digits, key=key)))
    return from_digits(b"%03d%06d" % (of_key % 10**3, of_value % 10**6))


def from_digits(digits: bytes) -> bytes:
    return b"N" + digits.rjust(13, b"0").translate(_LETTERS)


def as_digits(identity: bytes) -> bytes:
    return identity[-9:].translate(_DIGITS)


def letters(hexadecimal: str) -> bytes:
    return hexadecimal.encode().translate(_LETTERS)


def may_be_the_same(one: str, other: str) -> bool:
    """Whether two unequal identities may still be those of one credential, numbered with two machines' keys."""
    key = _KEY_LETTERS.get(one[0])
    return key is not None and one[0] == other[0] and one[key] != other[key]


def can_be_said(word: str) -> bool:
    return _UNSAYABLE.search(word.lower()) is None


def is_strong(secret: bytes) -> bool:
    """A word counts for two characters and a digit for half of one, since that is about what guessing them takes."""
    pieces = _PIECE.findall(secret[:512])
    size = sum(1 if len(piece) < 3 else 2 if can_be_said(piece.decode()) else len(piece) for piece in pieces)
    return size >= _STRONG and len(set(secret)) >= 10
