import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.e2e.isolation import machines
from tests.e2e.isolation.database import Database
from tests.e2e.isolation.enclosed import Enclosed
from tests.e2e.isolation.workplace import Workplace
from tests.harness.playhead import Playhead

# No capabilities and a uid other than 0, but still able to read the interpreter, wherever root has put it.
AS_ORDINARY_USER = ["unshare", "--map-user=4711", "--map-group=4711"]


def _works(*command: str) -> bool:
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def namespaces() -> None:
    """Asks util-linux and not the product, so that a fault in the product cannot skip its own tests."""
    if sys.platform != "linux" or not _works("unshare", "--map-root-user", "--net", "--mount", "true"):
        pytest.skip("this machine gives no user and network namespace")


@pytest.fixture
def enclosed(namespaces, playhead) -> Enclosed:
    return Enclosed(playhead)


@pytest.fixture(params=[[], AS_ORDINARY_USER], ids=["as-we-are", "as-an-ordinary-user"])
def as_anyone(request, namespaces, playhead) -> Enclosed:
    return Enclosed(playhead, request.param)


@pytest.fixture
def database() -> Iterator[Database]:
    """Not among the `listeners`, since a replay may be allowed to reach it."""
    started = Database()
    yield started
    started.stop()
    assert not started.errors


@pytest.fixture(scope="session")
def store_with_a_run(tmp_path_factory, authority) -> Path:
    """The run has no steps, so any agent that makes no call replays it."""
    root = tmp_path_factory.mktemp("recorded")
    authority.cert_pem.write_to_path(root / "origins.pem")
    with closing(Playhead(root, trust=root / "origins.pem", listeners=[])) as playhead:
        playhead.record(["true"])
    return playhead.store


@pytest.fixture
def make_workplace(namespaces, playhead, store_with_a_run) -> Iterator[Callable[..., Workplace]]:
    """Not under `tmp_path`, which another user cannot enter."""
    with tempfile.TemporaryDirectory(prefix="workplace-") as folder, ExitStack() as started:
        root = Path(folder).resolve()
        root.chmod(0o755)

        def make(user: str = "as-we-are", prefix: Sequence[str] = ()) -> Workplace:
            if user == "real-user" and os.geteuid():
                pytest.skip("only root can become another user")
            prefixes = {"as-we-are": [], "mapped-user": AS_ORDINARY_USER, "real-user": machines.as_real_user()}
            trust = Path(shutil.copy(playhead.env["SSL_CERT_FILE"], root))
            own = started.enter_context(closing(Playhead(root, trust=trust, listeners=[])))
            shutil.copytree(store_with_a_run, own.store)
            return Workplace(root, own, [*prefixes[user], *prefix], machines.USER if user == "real-user" else None)

        yield make


@pytest.fixture(params=["as-we-are", "real-user", "mapped-user"])
def workplace(request, make_workplace) -> Workplace:
    return make_workplace(request.param)
