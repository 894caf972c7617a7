"""`--debug-log`: the product's `logging` output in a file, for a bug report."""

import logging
import os
import platform
from functools import cache
from importlib.metadata import version

from playhead_proxy.errors import PlayheadError

VARIABLE = "PLAYHEAD_DEBUG_LOG"

# The loggers of libraries are left out, since they write URLs and headers.
_LOGGERS = ("playhead_proxy", "playhead_addons")
_PACKAGES = ("playhead", "mitmproxy", "aiohttp", "lmdb")

logger = logging.getLogger(__name__)


def start(file: str | None = None) -> None:
    """Starts the log in this file, or else in the one that the variable names. Several processes may append to it."""
    if file:
        os.environ[VARIABLE] = os.path.abspath(file)  # The trials of an eval are processes of their own.
    if file := os.environ.get(VARIABLE):
        _start_once(file)


@cache
def _start_once(file: str) -> None:
    try:
        handler = logging.FileHandler(file, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise PlayheadError(f"cannot write the debug log to {file}: {error.strerror}") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(name)s: %(message)s"))
    for ours in map(logging.getLogger, _LOGGERS):
        ours.setLevel(logging.DEBUG)
        ours.addHandler(handler)
        ours.propagate = False  # The handlers of the user's own script would print it all.
    versions = ", ".join(f"{package} {version(package)}" for package in _PACKAGES)
    logger.debug("%s, Python %s, %s", versions, platform.python_version(), platform.platform())
