"""The agent's own files, which a cluster's workers are sent."""

import io
import os
import re
import tarfile
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.suite import Command
from playhead_proxy.redact import Declared
from playhead_proxy.redact.environment import is_secret
from playhead_proxy.session.redaction import visible_environment
from playhead_proxy.wire.providers import PROVIDERS

_SOURCES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
_PROMPTS = (".txt", ".md", ".prompt", ".j2", ".jinja", ".jinja2", ".yaml", ".yml")
_NOT_THE_AGENTS = ("node_modules", "site-packages", "__pycache__")
_MOST_FILES = 5_000
_MOST_BYTES = 64 << 20


def listed(command: Command) -> list[Path]:
    """Lists what `files` names, or else the sources, and what the command names. Paths start at its folder."""
    root = command.cwd
    try:
        globbed = (each for pattern in command.files for each in _matching(root, pattern) if each.is_file())
        found = list(islice(globbed if command.files else _sources(root), _MOST_FILES + 1))
    except (ValueError, NotImplementedError) as error:
        raise PlayheadError(f"files: {error}") from None
    named = [Path(word) for word in command.words if not os.path.isabs(word) and os.path.isfile(root / word)]
    found += [root / each for each in named if not any(part.startswith(".") for part in each.parts)]
    relative = {Path(os.path.relpath(each, root)) for each in found}
    return sorted(each for each in relative if ".." not in each.parts)


def _matching(root: Path, pattern: str) -> Iterator[Path]:
    if ".." in Path(pattern).parts:
        raise ValueError(f"{pattern} is outside {root}; set cwd to a folder that holds it")
    matches = list(islice(root.glob(pattern), _MOST_FILES + 1))
    if not matches:
        raise ValueError(f"nothing in {root} matches {pattern}")
    for match in matches:
        yield from _sources(match, "") if match.is_dir() else [match]


def _sources(root: Path, endings: str | tuple[str, ...] = _SOURCES) -> Iterator[Path]:
    """Hidden files, where keys are kept, are left out, and so are environments."""
    for folder, folders, names in root.walk():
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_THE_AGENTS)
        files = (folder / name for name in sorted(names) if name.endswith(endings) and not name.startswith("."))
        yield from filter(Path.is_file, files)


def digest(command: Command, secrets: Declared) -> str:
    """It covers more than a worker is sent, since a file too many only makes a resumed evaluation start over.

    Of the environment, which differs in every shell, it covers what those files name and the providers' addresses.
    """
    root, whole = command.cwd, blake2b(digest_size=16)
    words = {name.encode() for provider in PROVIDERS for name in provider.address_variables}
    named = (root / word for word in command.words[1:] if os.path.isfile(root / word))
    prompts = islice(_sources(root, _SOURCES + _PROMPTS), _MOST_FILES)
    for file in sorted({*(root / each for each in listed(command)), *named, *prompts}):
        size = file.stat().st_size
        whole.update(os.fsencode(f"{os.path.relpath(file, root)}:{size}:"))
        if size <= _MOST_BYTES and os.access(file, os.R_OK):
            whole.update(content := file.read_bytes())
            # A class of settings reads MODEL_NAME for its field `model_name`.
            words.update(word.upper() if b"_" in word else word for word in set(re.findall(rb"[A-Za-z]\w+", content)))
    for name, value in sorted(visible_environment().items()):
        if os.fsencode(name) in words and not is_secret(name, os.fsencode(value), secrets):
            whole.update(os.fsencode(f"{name}={value}\0"))
    return whole.hexdigest()


def packed(command: Command) -> bytes:
    root, files, archive = command.cwd, listed(command), io.BytesIO()
    if len(files) > _MOST_FILES or sum((root / each).stat().st_size for each in files) > _MOST_BYTES:
        raise PlayheadError(
            f"{root} has more than the {_MOST_FILES:,} files or {_MOST_BYTES >> 20} MiB that a worker is sent. "
            "Name the agent's own under `files`"
        )
    try:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for each in files:
                tar.add(root / each, each)
    except OSError as error:
        raise PlayheadError(f"cannot read {error.filename}: {error.strerror}") from None
    return archive.getvalue()


def unpack(archive: bytes, root: Path) -> Path:
    root.mkdir()
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(root, filter="data")
    return root
