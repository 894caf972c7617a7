"""The CONNECT handshake, apart from any way of reading and writing."""

from playhead._hook import addresses

ANSWER_SIZE = 4096


def is_needed(host: str, port: int) -> bool:
    return addresses.has_proxy() and not addresses.is_playhead(host, port)


def is_for_a_proxy(method: str, target: str) -> bool:
    """Whether a request line is of the kind that only a proxy is sent."""
    return method == "CONNECT" or target.startswith(("http://", "https://", "ws://", "wss://"))


class Handshake:
    """Send `request`, then pass what is read to `receive` until `done`. An origin says nothing before its client."""

    def __init__(self, host: str, port: int) -> None:
        self._origin = addresses.join(host.strip("[]"), port)
        authority = self._origin.encode() if host.isascii() else b"%s:%d" % (host.encode("idna"), port)
        self.request = b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n" % (authority, authority)
        self.done = False
        self._answer = b""

    def receive(self, data: bytes) -> None:
        self._answer += data
        self.done = not data or b"\r\n\r\n" in self._answer
        if self.done and self._answer.split()[1:2] != [b"200"]:
            said = self._answer.partition(b"\r\n")[0].decode("latin-1") or "it hung up"
            raise ConnectionError(f"Playhead's proxy opened no tunnel to {self._origin}: {said}")
