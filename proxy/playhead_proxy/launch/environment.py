"""The variables that send a process's traffic through Playhead and make it trust Playhead's certificates."""

import logging
import os
import stat
from collections import ChainMap
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from playhead_proxy.launch.voice import say
from playhead_proxy.server.address import Address
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.outside import trusted_certificates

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
