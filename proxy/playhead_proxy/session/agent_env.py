"""What an agent is given: the variables that lead it to Playhead, the certificates, the start-up hook and a journal.

The hooks append what they see to the journal: a line for each event, with its kind and its fields between tabs.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import playhead
from playhead_proxy.isolation.scratch import temporary_folder
from playhead_proxy.server.address import Address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.upstream import trusted_certificates
from playhead_proxy.session import debug_log, discovery

_PROXY = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "WS_PROXY", "WSS_PROXY")
# Each overrides another in some client, so one that was inherited and left alone would break that client.
_TRUST = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "DENO_CERT",
    "CARGO_HTTP_CAINFO",
)
_SDK = Path(playhead.__file__).parent
# Named where it is installed, because Node refuses to start without it and a daemon may outlive the session.
_PRELOAD = _SDK / "_hook" / "node" / "preload.cjs"
_CERTIFICATE = "playhead.pem"

type Listener = Callable[[list[str]], None]


def proxy_variables(proxy: Address | str, bundle: Path) -> dict[str, str]:
    variables = {spelling: f"http://{proxy}" for name in _PROXY for spelling in (name, name.lower())}
    variables |= {"NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1"}
    return variables | dict.fromkeys(_TRUST, str(bundle))


PROXY_VARIABLES = tuple(proxy_variables("", Path()))


def write_bundle(authority: Authority, folder: Path) -> Path:
    """Writes our certificate and those trusted already, which connections that avoid the proxy still need."""
    known = trusted_certificates(os.environ)
    content = known if authority.certificate in known else authority.certificate + known
    bundle = folder / f"bundle-{sha256(content).hexdigest()[:8]}.pem"
    if not bundle.exists():
        draft = bundle.with_suffix(f".{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(bundle)
    return bundle


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch(0o600)
        self._file = path.open("rb", buffering=0)
        self._partial = b""
        self._listeners: dict[str, Listener] = {}

    def listen(self, *tables: Mapping[str, Listener]) -> None:
        """Each table has listeners by the kind of line that they take."""
        for table in tables:
            self._listeners |= table

    def read(self) -> None:
        """Gives the fields of each new line to the listener for its kind."""
        if not self._file.closed and (news := self._file.readall()):
            *lines, self._partial = (self._partial + news).split(b"\n")
            for line in lines:
                kind, *fields = line.decode(errors="replace").split("\t")
                if fields and kind in self._listeners:
                    self._listeners[kind](fields)

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True, slots=True)
class AgentEnv:
    folder: Path
    authority: Authority
    journal: Journal
    command: Sequence[str]
    is_this_process: bool
    """Whether the agent is a test or a block, and no child of ours."""

    @property
    def arguments(self) -> Sequence[str]:
        """The command line as the agent sees it."""
        return sys.argv if self.is_this_process else self.command

    def environment(self, proxy: Address, control: Address) -> dict[str, str]:
        """Gives the agent's whole environment. Until the session ends, `playhead mcp` can find the run without it."""
        ours = {
            **proxy_variables(proxy, write_bundle(self.authority, self.folder)),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self.folder / "python"), os.environ.get("PYTHONPATH")])),
            "NODE_OPTIONS": f"--require {_quoted(_PRELOAD)} {os.environ.get('NODE_OPTIONS', '')}".rstrip(),
            "PLAYHEAD_JOURNAL": str(self.journal.path),
            "PLAYHEAD_URL": f"http://{control}",
            "PLAYHEAD_PROXY": str(proxy),
            "PLAYHEAD_CA": str(self.folder / _CERTIFICATE),
        }
        discovery.publish(ours)
        if debug_log.VARIABLE in os.environ:
            ours[debug_log.VARIABLE] = ""  # A `playhead mcp` behind a replay's fences could not write to that file.
        return {**os.environ, **ours}


@contextmanager
def prepared(
    authority: Authority | None, command: Sequence[str] = (), *, is_this_process: bool = False
) -> Iterator[AgentEnv]:
    """Writes the agent's files to a temporary folder. Without an authority, it makes one that lasts as long."""
    with temporary_folder("playhead-env-") as folder:
        # The SDK alone goes on the agent's path. Playhead's site-packages would hide the agent's own.
        (folder / "python").mkdir()
        (folder / "python" / "playhead").symlink_to(_SDK)
        shutil.copy(_SDK / "_hook" / "boot" / "sitecustomize.py", folder / "python")
        authority = authority or Authority.open(folder)
        (folder / _CERTIFICATE).write_bytes(authority.certificate)
        with closing(Journal(folder / "journal")) as journal:
            try:
                yield AgentEnv(folder, authority, journal, command, is_this_process)
            finally:
                discovery.withdraw()


def _quoted(path: Path) -> str:
    """Quotes a path as Node reads a word of NODE_OPTIONS."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
