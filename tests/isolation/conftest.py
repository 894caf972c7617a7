import shutil
import subprocess
import sys
from collections.abc import Iterator

import pytest

from tests.isolation.database import Database
from tests.isolation.enclosed import Enclosed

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
