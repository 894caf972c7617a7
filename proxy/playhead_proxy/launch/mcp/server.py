"""The real server, and the calls that it has yet to answer. Its lines reach the client as they are."""

import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from playhead_proxy.launch import process
from playhead_proxy.launch.mcp import messages
from playhead_proxy.launch.mcp.calls import Call
from playhead_proxy.launch.mcp.messages import Message

_OWN_ID = "playhead-handshake"


class Server:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        to_client: Callable[[bytes], None],
        on_answer: Callable[[], None],
        on_exit: Callable[[int], None],
    ) -> None:
        try:
            self._process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise process.CannotStart(command[0], error) from None
        self._to_client, self._on_answer, self._on_exit = to_client, on_answer, on_exit
        self._pending: dict[str, Call] = {}
        self._writing = threading.Lock()
        self._own_answer = threading.Semaphore(0)
        self._is_closing = False
        self._is_greeting = False
        threading.Thread(target=self._read, daemon=True).start()

    def greet(self, handshake: Sequence[Message]) -> None:
        """Tells it what the client said before it was started. The client has had its answers already."""
        self._is_greeting = True
        for message in handshake:
            if messages.is_request(message):
                self.write(messages.spelt({**message, "id": _OWN_ID}))
                self._own_answer.acquire()
            else:
                self.write(messages.spelt(message))
        self._is_greeting = False

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def expect(self, call: Call) -> None:
        self._pending[messages.key(call.request["id"])] = call

    def cancelled(self, id: object) -> None:
        if call := self._pending.pop(messages.key(id), None):
            call.abandoned()

    def write(self, line: bytes) -> None:
        assert self._process.stdin
        # If it has gone, the reader is about to say so.
        with self._writing, suppress(OSError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def close(self) -> None:
        assert self._process.stdin
        self._is_closing = True
        with self._writing, suppress(OSError):
            self._process.stdin.close()

    def signal(self, number: int) -> None:
        self._is_closing = True
        self._process.send_signal(number)

    def _read(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            message = messages.parse(line)
            if message.get("id") == _OWN_ID:
                self._own_answer.release()
            else:
                self._note(message)
                self._to_client(line)
        code = self._process.wait()
        code = 128 - code if code < 0 else code
        while self._pending:
            call = self._pending.popitem()[1]
            if self._is_closing:
                call.abandoned()
            else:
                call.server_exited(code)
        self._on_exit(code)

    def _note(self, message: Message) -> None:
        method, waiting = message.get("method"), list(self._pending.values())
        if method is None:
            if "id" in message and (answered := self._pending.pop(messages.key(message["id"]), None)):
                answered.answered(message)
                self._on_answer()
        elif "id" in message:
            # Nothing says which call a request of the server's is for.
            for call in waiting if method not in ("ping", "roots/list") else ():
                call.lost = f"the server sent the client {method} meanwhile, which is not recorded"
        elif method == messages.PROGRESS:
            token = messages.params_of(message).get("progressToken")
            for call in waiting:
                if messages.progress_token(call.request) == token:
                    call.notified(message)
        elif waiting and not self._is_greeting:
            waiting[0].notified(message)
