"""The names of a run's objects.

Each name ends in a digest of the run, so an object never changes and writers have nothing to agree on. A run that is
shipped again with more in it is a new edition beside the old. A summary's name holds the run's times and a hash of its
name, so a listing alone rules most runs out.
"""

import hashlib
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from playhead_proxy.model import Run

RUNS, SIEVES, SUMMARIES = "v1/runs", "v1/text", "v1/summaries"
LONG = f"{SUMMARIES}/long"
"""For runs that lasted over a day. The others are filed by the day they started, at most a day before any moment."""
DAY = 86_400
SHARD = 3

_LAST_SECOND = 253_402_300_799
_EDITION = r"((?:[A-Za-z0-9-]|=[2-7][0-9a-f])+)_([0-9]{1,12})_([0-9a-f]{32})"
_RUN = re.compile(rf"{RUNS}/[^/]+/{_EDITION}\.zst")
_SUMMARY = re.compile(rf"{SUMMARIES}/[^/]+/([0-9]{{1,12}})_([0-9]{{1,12}})_([0-9a-f]{{8}})_{_EDITION}")


@dataclass(frozen=True, slots=True)
class Edition:
    run_id: str
    progress: int
    digest: str

    @property
    def stem(self) -> str:
        return f"{spelled(self.run_id)}_{self.progress}_{self.digest}"

    @property
    def run_key(self) -> str:
        return f"{RUNS}/{shard(self.run_id)}/{self.stem}.zst"

    @property
    def sieve_key(self) -> str:
        return f"{SIEVES}/{shard(self.run_id)}/{self.stem}"


@dataclass(frozen=True, slots=True)
class Entry:
    """What the name of a summary says. Its times are whole seconds, rounded outward."""

    started: int
    ended: int
    name_hash: str
    edition: Edition

    @property
    def key(self) -> str:
        folder = LONG if self.ended - self.started > DAY else day_folder(self.started)
        return f"{folder}/{self.started}_{self.ended}_{self.name_hash}_{self.edition.stem}"


def entry_for(run: Run, edition: Edition) -> Entry:
    return Entry(math.floor(run.started), math.ceil(run.ended or run.started), name_hash(run.name), edition)


def parse_entry(key: str) -> Entry | None:
    """None for an object that is not ours."""
    found = _SUMMARY.fullmatch(key)
    entry = found and Entry(int(found[1]), int(found[2]), found[3], _edition(*found.groups()[3:]))
    return entry if entry and entry.key == key else None


def parse_edition(key: str) -> Edition | None:
    found = _RUN.fullmatch(key)
    edition = found and _edition(*found.groups())
    return edition if edition and edition.run_key == key else None


def day_folder(moment: float) -> str:
    return f"{SUMMARIES}/{datetime.fromtimestamp(min(max(moment, 0), _LAST_SECOND), UTC):%Y-%m-%d}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def name_hash(name: str) -> str:
    return digest(name.encode(errors="surrogatepass"))[:8]


def spelled(run_id: str) -> str:
    """An imported run's id may hold any punctuation, `/` and `..` included."""
    return re.sub(r"[^A-Za-z0-9-]", lambda found: f"={ord(found[0]):02x}", run_id)


def shard(run_id: str) -> str:
    return spelled(run_id)[:SHARD]


def _edition(spelling: str, progress: str, hashed: str) -> Edition:
    return Edition(re.sub(r"=(..)", lambda found: chr(int(found[1], 16)), spelling), int(progress), hashed)
