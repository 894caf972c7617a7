"""The agent's root is never built with a writable view of the real files."""

import errno
from pathlib import Path

import pytest

from playhead_proxy.isolation.files.overlays import OverlayTree
from playhead_proxy.isolation.helper import Unavailable


class Refusing:
    """A helper that can bind a folder, and can do nothing else."""

    def bind(self, source, target):
        pass

    def call(self, function, *values):
        raise OSError(errno.EBUSY, "busy")


def test_a_view_that_cannot_be_made_read_only_ends_the_sandbox():
    """An OSError would be taken for a mount that takes no overlay, and the building would go on."""
    tree = object.__new__(OverlayTree)
    tree._helper, tree.new_root = Refusing(), Path("/new")

    with pytest.raises(Unavailable, match="/data cannot be made read-only"):
        tree._show(Path("/data"))
