"""The variables that send a process's traffic through Playhead and make it trust Playhead's certificates.

The launcher's end of the file to which the start-up hooks append what they see.

The temporary files that an agent runs with: the certificates to trust, the start-up hook and its journal.
"""

import logging
import os
import shutil
import stat
import tempfile
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

import playhead
from playhead_proxy.server.address import Address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.upstream import trusted_certificates
from playhead_proxy.session import discovery
from playhead_proxy.session.messages import say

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


def proxy_variables(proxy: Address | str, bundle: Path) -> dict[str, str]:
    variables = {spelling: f"http://{proxy}" for name in _PROXY for spelling in (name, name.lower())}
    variables |= {"NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1"}
    return variables | dict.fromkeys(_TRUST, str(bundle))


def write_bundle(authority: Authority, folder: Path) -> Path:
    """Playhead's certificate and those trusted already, which connections that avoid the proxy still need."""
    known = trusted_certificates(os.environ)
    content = known if authority.certificate in known else authority.certificate + known
    bundle = folder / f"bundle-{sha256(content).hexdigest()[:8]}.pem"
    if not bundle.exists():
        draft = bundle.with_suffix(f".{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(bundle)
    return bundle


def visible_environment() -> Mapping[str, str]:
    """The variables that an agent started here can see: ours, and behind them those in a `.env` file that it may load.

    The agent may let the file win, so redaction looks for the values of both.
    """
    return ChainMap(dict(os.environ), {name: value for name, value in _dotenv().items() if value})


def _dotenv() -> dict[str, str | None]:
    file = Path(".env")
    if not os.path.lexists(file) or os.path.exists(file / "pyvenv.cfg"):
        return {}
    try:
        # Reading a pipe would take its content away from the agent.
        if not stat.S_ISREG(file.stat().st_mode):
            raise ValueError("it is not a regular file")
        text = file.read_text("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise ValueError("it is not in UTF-8")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        _say_once(f"cannot read {file.absolute()}: {cause}. Its secrets are not known, and may be stored.")
        return {}
    for statement in parse_stream(StringIO(text)):
        if statement.error:
            source, first = statement.original
            line = first + source.count("\n", 0, len(source) - len(source.lstrip()))
            _say_once(f"cannot read line {line} of {file.absolute()}. A secret there is not known, and may be stored.")
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    return dotenv_values(stream=StringIO(text))


_say_once = cache(say)


type Listener = Callable[[list[str]], None]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch(0o600)
        self._file = path.open("rb", buffering=0)
        self._partial = b""

    def read(self, listeners: Mapping[str, Listener]) -> None:
        """Gives the fields of each new line to the listener for its kind."""
        *lines, self._partial = (self._partial + self._file.readall()).split(b"\n")
        for line in lines:
            kind, *fields = line.decode(errors="replace").split("\t")
            if fields and kind in listeners:
                listeners[kind](fields)

    def close(self) -> None:
        self._file.close()


_SDK = Path(playhead.__file__).parent
# Named where it is installed, because Node refuses to start without it and a daemon may outlive the stage.
_PRELOAD = _SDK / "_hook" / "node" / "preload.cjs"
_CERTIFICATE = "playhead.pem"


@dataclass(frozen=True, slots=True)
class AgentEnv:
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
        discovery.publish(ours)
        return {**os.environ, **ours}


@contextmanager
def prepared(authority: Authority | None) -> Iterator[AgentEnv]:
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
                yield AgentEnv(folder, authority, journal)
            finally:
                discovery.withdraw()


def _quoted(path: Path) -> str:
    """As Node reads a word of NODE_OPTIONS."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
