"""httpcore and httpcore2, and so httpx with a transport of its own or with `trust_env=False`."""

from __future__ import annotations

from playhead._hook import addresses, patching
from playhead._hook.routes import tunnel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Any other backend is a mock, or has its own idea of where to connect.
_STOCK_BACKENDS = ("SyncBackend", "AutoBackend", "AnyIOBackend", "TrioBackend", "AsyncioBackend")


def route_sync(module: Any) -> None:
    _route(module.HTTPConnection, _Backend, module.ConnectError)


def route_async(module: Any) -> None:
    _route(module.AsyncHTTPConnection, _AsyncBackend, module.ConnectError)


def _route(connection: Any, backend: type[_Backend], failure: type[Exception]) -> None:
    real = connection._connect

    def connect(self: Any, request: Any, *arguments: object, **options: object) -> object:
        if _goes_direct(self, request):
            self._network_backend = backend(self._network_backend, failure)
        return real(self, request, *arguments, **options)

    patching.wrap(connection, "_connect", connect)


def _goes_direct(connection: Any, request: Any) -> bool:
    try:
        return (
            type(connection._network_backend).__name__ in _STOCK_BACKENDS
            and not tunnel.is_for_a_proxy(request.method.decode("latin-1"), request.url.target.decode("latin-1"))
            and tunnel.is_needed(connection._origin.host.decode("latin-1"), connection._origin.port)
        )
    except AttributeError:
        return False


class _Backend:
    def __init__(self, real: Any, failure: type[Exception]) -> None:
        self._real = real
        self._failure = failure

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def connect_tcp(self, host: str, port: int, timeout: Any = None, local_address: Any = None, **options: Any) -> Any:
        handshake = tunnel.Handshake(host, port)
        stream = self._real.connect_tcp(*addresses.PROXY, timeout=timeout, **options)
        try:
            stream.write(handshake.request, timeout)
            while not handshake.done:
                self._receive(handshake, stream.read(tunnel.ANSWER_SIZE, timeout))
        except BaseException:
            stream.close()
            raise
        return stream

    def _receive(self, handshake: tunnel.Handshake, data: bytes) -> None:
        try:
            handshake.receive(data)
        except ConnectionError as error:
            raise self._failure(error) from error


class _AsyncBackend(_Backend):
    async def connect_tcp(
        self, host: str, port: int, timeout: Any = None, local_address: Any = None, **options: Any
    ) -> Any:
        handshake = tunnel.Handshake(host, port)
        stream = await self._real.connect_tcp(*addresses.PROXY, timeout=timeout, **options)
        try:
            await stream.write(handshake.request, timeout)
            while not handshake.done:
                self._receive(handshake, await stream.read(tunnel.ANSWER_SIZE, timeout))
        except BaseException:
            await stream.aclose()
            raise
        return stream
