"""What is on the disk, for tests that require it to stay so."""

from pathlib import Path


def snapshot(*folders: Path) -> dict[Path, tuple]:
    """The mode, owner, time and content of everything in the folders."""
    found = {}
    for path in (path for folder in folders for path in folder.rglob("*")):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
        found[path] = status.st_mode, status.st_uid, None if path.is_dir() else status.st_mtime_ns, content
    return found
