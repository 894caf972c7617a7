"""The temporary files that an agent runs with: the certificates to trust, the start-up hook and its journal."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import playhead
from playhead_proxy.launch.environment import proxy_variables, write_bundle
from playhead_proxy.launch.journal import Journal
from playhead_proxy.launch.mcp import signposts
from playhead_proxy.server.address import Address
from playhead_proxy.server.authority import Authority

_SDK = Path(playhead.__file__).parent
# Named where it is installed, because Node refuses to start without it and a daemon may outlive the stage.
_PRELOAD = _SDK / "_hook" / "node" / "preload.cjs"
_CERTIFICATE = "playhead.pem"


@dataclass(frozen=True, slots=True)
class Stage:
    folder: Path
    authority: Authority
    journal: Journal

    def environment(self, proxy: Address, control: Address) -> dict[str, str]:
        """The agent's whole environment. Until the stage ends, `playhead mcp` can find the run without it."""
        ours = {
            **proxy_variables(proxy, write_bundle(self.authority, self.folder)),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self.folder / "python"), os.environ.get("PYTHONPATH")])),
            "NODE_OPTIONS": f"--require {_quoted(_PRELOAD)} {os.environ.get('NODE_OPTIONS', '')}".rstrip(),
            "PLAYHEAD_JOURNAL": str(self.journal.path),
            "PLAYHEAD_URL": f"http://{control}",
            "PLAYHEAD_PROXY": str(proxy),
            "PLAYHEAD_CA": str(self.folder / _CERTIFICATE),
        }
        signposts.put_up(ours)
        return {**os.environ, **ours}


@contextmanager
def staged(authority: Authority | None) -> Iterator[Stage]:
    """Without an authority, one is made that lasts as long as the stage."""
    with tempfile.TemporaryDirectory(prefix="playhead-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        # The SDK alone goes on the agent's path. Playhead's site-packages would hide the agent's own.
        (folder / "python").mkdir()
        (folder / "python" / "playhead").symlink_to(_SDK)
        shutil.copy(_SDK / "_hook" / "boot" / "sitecustomize.py", folder / "python")
        authority = authority or Authority.open(folder)
        (folder / _CERTIFICATE).write_bytes(authority.certificate)
        with closing(Journal(folder / "journal")) as journal:
            try:
                yield Stage(folder, authority, journal)
            finally:
                signposts.take_down()


def _quoted(path: Path) -> str:
    """As Node reads a word of NODE_OPTIONS."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
