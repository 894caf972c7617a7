"""A real PostgreSQL of a test's own, on a Unix socket and no port."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest


def _programs() -> Path:
    found = [*filter(None, [shutil.which("pg_ctl")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))]
    if not found:
        pytest.fail("These tests need PostgreSQL's pg_ctl: install the postgresql package of Debian or conda-forge.")
    return Path(found[0]).resolve().parent


@contextmanager
def postgres() -> Iterator[str]:
    """Yields its URL. Afterwards the server has stopped and its data is gone."""
    programs = _programs()
    # It refuses to run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *options: str) -> None:
            command = [programs / program, "-D", f"{folder}/data", *options]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=shop", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off")
        try:
            yield f"postgresql://shop@/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
