import socket
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import trustme

pytest.register_assert_rewrite("tests.harness")

from tests.harness.listener import Listener  # noqa: E402
from tests.harness.origin import Origin  # noqa: E402
from tests.harness.playhead import Playhead  # noqa: E402
from tests.harness.provider import Provider  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def scratch_state(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keeps the private key of a recording that is made inside this process out of the developer's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def authority() -> trustme.CA:
    """Signs the origins' certificates. Playhead is started trusting it and nothing else."""
    return trustme.CA()


@pytest.fixture
def listeners() -> Iterator[list[Listener]]:
    """The test's servers. Whatever is added is stopped afterwards, and must see no connection during a replay."""
    started: list[Listener] = []
    yield started
    for listener in started:
        listener.stop()
    if errors := [error for listener in started for error in listener.errors]:
        raise ExceptionGroup("a test's own server failed", errors)


@pytest.fixture
def make_origin(authority: trustme.CA, listeners: list[Listener]) -> Callable[..., Origin]:
    def make(*, tls: bool = True, http2: bool = True, trusted: bool = True, host: str = "127.0.0.1") -> Origin:
        context = None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
            (authority if trusted else trustme.CA()).issue_cert(host).configure_cert(context)
        listeners.append(origin := Origin(context))
        return origin

    return make


@pytest.fixture
def origin(make_origin: Callable[..., Origin]) -> Origin:
    """An HTTPS origin that speaks HTTP/2 to a client that offers it."""
    return make_origin()


@pytest.fixture
def plain_origin(make_origin: Callable[..., Origin]) -> Origin:
    return make_origin(tls=False)


@pytest.fixture
def closed_port() -> Iterator[int]:
    """A port that refuses connections, held so that nothing else can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def playhead(tmp_path: Path, authority: trustme.CA, listeners: list[Listener]) -> Iterator[Playhead]:
    trust = tmp_path / "origins.pem"
    authority.cert_pem.write_to_path(trust)
    command = Playhead(tmp_path, trust=trust, listeners=listeners)
    yield command
    command.close()


@pytest.fixture
def provider(origin: Origin, playhead: Playhead) -> Provider:
    """A stand-in provider at `origin`, which agents find, with its keys, in their environment."""
    stand_in = Provider(origin)
    playhead.env.update(stand_in.addresses | stand_in.credentials)
    return stand_in
