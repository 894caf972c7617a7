from collections.abc import Callable
from pathlib import Path

import pytest
from click.testing import CliRunner, Result

from playhead_proxy.cli import playhead as command_line
from playhead_proxy.remote.bucket import Bucket


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return tmp_path / "bucket"


@pytest.fixture
def bucket(folder: Path) -> Bucket:
    return Bucket(folder.as_uri())


@pytest.fixture
def cli(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[..., Result]:
    """The command line inside this process, where a test can count its requests. Its errors are raised."""
    monkeypatch.chdir(tmp_path)
    for name in ("PLAYHEAD_STORE", "PLAYHEAD_REMOTE", "PLAYHEAD_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    runner = CliRunner(catch_exceptions=False)
    return lambda *words: runner.invoke(command_line, list(map(str, words)), standalone_mode=False)


@pytest.fixture
def reads(monkeypatch: pytest.MonkeyPatch) -> list[tuple[str, int]]:
    """Each object that is fetched, with its size, and each folder that is listed."""
    seen: list[tuple[str, int]] = []
    get, keys = Bucket.get, Bucket.keys

    def counted_get(self: Bucket, key: str, most: int) -> bytes | None:
        seen.append((key, len((data := get(self, key, most)) or b"")))
        return data

    def counted_keys(self: Bucket, folder: str) -> dict[str, float]:
        seen.append((f"list {folder}", 0))
        return keys(self, folder)

    monkeypatch.setattr(Bucket, "get", counted_get)
    monkeypatch.setattr(Bucket, "keys", counted_keys)
    return seen
