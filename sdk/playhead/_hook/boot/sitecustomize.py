"""Python imports this at start-up, because the launcher puts a copy of it first on PYTHONPATH.

Any version of Python may be the one that reads it, so it keeps to syntax that all of them accept.
"""

import os
import sys


def _start():  # type: ignore[no-untyped-def]
    if sys.version_info >= (3, 10) and os.environ.get("PLAYHEAD_JOURNAL"):
        from playhead import _hook

        _hook.install()

    # Now the sitecustomize that this one hides, if there is one.
    here = os.path.dirname(os.path.abspath(__file__))
    path = sys.path[:]
    ours = sys.modules.pop("sitecustomize")
    sys.path[:] = [entry for entry in path if os.path.abspath(entry) != here]
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.path.insert(0, here)
        sys.modules.setdefault("sitecustomize", ours)


_start()  # type: ignore[no-untyped-call]
