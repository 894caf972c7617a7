"""Passes each of the client's messages to the server, or in a replay answers it from the run."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from playhead import ReplayMiss
from playhead._embedding import CANCEL_TIMEOUT_S, Link, inherited_scope, run_field
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation import process
from playhead_proxy.mcp import calls
from playhead_proxy.mcp.calls import McpAnswer, McpCall, Message
from playhead_proxy.mcp.identity import ServerIdentity
from playhead_proxy.mcp.parent_run import ParentRun

_HANDSHAKE = ("initialize", "notifications/initialized", "logging/setLevel")
_OWN_ID = "playhead-handshake"
_SEND_TIMEOUT_S = 1.0


def run(command: Sequence[str], name: str | None) -> NoReturn:
    if parent := ParentRun.find():
        if parent.token:
            os.environ["PLAYHEAD_TOKEN"] = parent.token
        code = Shim(command, ServerIdentity.of(command, name, parent.at_the_start()), parent).run()
        sys.stderr.flush()
        os._exit(code)  # A thread may be reading stdin, which Python's own shutdown would trip over.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the server would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        raise process.CannotStart(command[0], error) from None


class ServerProcess:
    """The real server, and the calls that it has yet to answer. Its lines reach the client as they are."""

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
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._to_client, self._on_answer, self._on_exit = to_client, on_answer, on_exit
        self._pending: dict[str, McpCall] = {}
        self._writing = threading.Lock()
        self._own_answer = threading.Semaphore(0)
        self._is_closing = False
        self._is_greeting = False
        threading.Thread(target=self._read, daemon=True).start()

    def greet(self, handshake: Sequence[Message]) -> None:
        """Tells it what the client said before it was started. The client has had its answers already."""
        self._is_greeting = True
        for message in handshake:
            if calls.is_request(message):
                self.write(calls.to_line({**message, "id": _OWN_ID}))
                self._own_answer.acquire()
            else:
                self.write(calls.to_line(message))
        self._is_greeting = False

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def expect(self, call: McpCall) -> None:
        self._pending[calls.id_key(call.request["id"])] = call

    def cancelled(self, id: object) -> None:
        if call := self._pending.pop(calls.id_key(id), None):
            call.abandoned()

    def write(self, line: bytes) -> None:
        # If it has gone, the reader is about to say so.
        with self._writing, suppress(OSError, ValueError):
            self._input.write(line)
            self._input.flush()

    def close(self) -> None:
        self._is_closing = True
        with self._writing, suppress(OSError):
            self._input.close()

    def signal(self, number: int) -> None:
        self._is_closing = True
        self._process.send_signal(number)

    def _read(self) -> None:
        for line in self._output:
            message = calls.parse(line)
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
            if "id" in message and (answered := self._pending.pop(calls.id_key(message["id"]), None)):
                answered.answered(message)
                self._on_answer()
        elif "id" in message:
            # Nothing says which call a request of the server's is for.
            for call in waiting if method not in ("ping", "roots/list") else ():
                call.lost = f"the server sent the client {method} meanwhile, which is not recorded"
        elif method == calls.PROGRESS:
            token = calls.params_of(message).get("progressToken")
            for call in waiting:
                if calls.progress_token(call.request) == token:
                    call.notified(message)
        elif waiting and not self._is_greeting:
            waiting[0].notified(message)


class Shim:
    def __init__(self, command: Sequence[str], identity: ServerIdentity, parent: ParentRun) -> None:
        self._command, self._identity, self._parent = command, identity, parent
        self._link = Link(parent.url, parent.mode(), sys.exit)
        self._scope = inherited_scope(parent.variables)
        self._server: ServerProcess | None = None
        self._handshake: list[Message] = []
        self._given_up: dict[str, threading.Event] = {}
        """One for each request that is being answered from the run."""
        self._starting, self._sending, self._writing = threading.Lock(), threading.Lock(), threading.Lock()
        self._exit_code: queue.SimpleQueue[int] = queue.SimpleQueue()

    def run(self) -> int:
        self._share_secrets()
        if not self._link.is_replay:
            self._server = self._start(self._parent.for_recorded_server())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._signalled)
        threading.Thread(target=self._read, daemon=True).start()
        code = self._exit_code.get()
        self._link.close()
        return code

    def _share_secrets(self) -> None:
        """A client gives its server keys that Playhead was not started with, and the server may quote them."""
        given = {"variables": self._parent.for_recorded_server(), "command": list(self._command)}
        self._link.send({"event": "secrets", "run": run_field(self._scope.run), **given})
        with suppress(ReplayMiss):  # Each request will say that the sidecar cannot be reached.
            self._link.settle()

    def _signalled(self, number: int, _: object) -> None:
        if self._server:
            self._server.signal(number)
        else:
            self._exit_code.put(128 + number)

    def _start(self, environment: dict[str, str]) -> ServerProcess:
        return ServerProcess(self._command, environment, self._write, self._deliver, self._exit_code.put)

    def _read(self) -> None:
        answering: list[threading.Thread] = []
        for line in sys.stdin.buffer:
            message = calls.parse(line)
            if self._link.is_replay and not message and line.strip():
                message = {"id": None, "method": "(a batch, or no JSON-RPC)"}
            if not calls.is_request(message) or (message["method"] == "ping" and not self._link.is_replay):
                self._tell(message, line)
            elif message["method"] == "ping":  # It is no step, since how many there are depends on timing.
                self._write(calls.to_line({"id": message["id"], "result": {}}))
            elif self._link.is_replay:
                # The sidecar may hold one answer back until another has been asked for.
                self._given_up[calls.id_key(message["id"])] = threading.Event()
                answering = [thread for thread in answering if thread.is_alive()]
                answering.append(threading.Thread(target=self._replay, args=(message, line), daemon=True))
                answering[-1].start()
            else:
                self._record(message, line)
        for given_up in list(self._given_up.values()):
            given_up.set()
        for thread in answering:
            thread.join()
        if self._server:
            self._server.close()
        else:
            self._exit_code.put(0)

    def _tell(self, message: Message, line: bytes) -> None:
        """Passes on what is no step."""
        with self._starting:
            if message.get("method") == "notifications/cancelled":
                cancelled = calls.params_of(message).get("requestId")
                self._given_up.get(calls.id_key(cancelled), threading.Event()).set()
                if self._server:
                    with self._sending:
                        self._server.cancelled(cancelled)
            if self._server:
                self._server.write(line)
            elif message.get("method") in _HANDSHAKE:
                self._handshake.append(message)

    def _record(self, request: Message, line: bytes) -> None:
        assert self._server
        call = McpCall(self._link, self._scope, request, self._identity)
        with self._sending:
            self._link.send(call.begin)
            self._server.expect(call)
        self._server.write(line)

    def _replay(self, request: Message, line: bytes) -> None:
        try:
            answer = self._obey(McpCall(self._link, self._scope, request, self._identity), line)
        except (ReplayMiss, PlayheadError) as error:
            answer = McpAnswer(reply=calls.error_reply(str(error)))
        self._given_up.pop(calls.id_key(request["id"]), None)
        self._give(request, answer)

    def _obey(self, call: McpCall, line: bytes) -> McpAnswer:
        verdict = self._link.ask(call.begin)
        match verdict.get("verdict"):
            case "run":
                self._go_live(call, line)
                return McpAnswer()
            case "stop":  # The agent is about to be ended, and should see no error first.
                return McpAnswer()
            case "serve":
                answer = call.served(verdict)
            case _:
                return McpAnswer(reply=calls.error_reply(str(verdict.get("message"))))
        if answer.reply is None and answer.exit_code is None:
            self._give(call.request, answer)
            given_up = self._given_up.get(calls.id_key(call.request["id"]), threading.Event())
            if given_up.wait(verdict.get("seconds", 0) + CANCEL_TIMEOUT_S):
                return McpAnswer()
            return call.missed("in the recording the client gave up on it, so its answer is not known")
        if call.request["method"] in _HANDSHAKE and "result" in (answer.reply or {}) and not self._server:
            self._handshake.append(call.request)
        return answer

    def _go_live(self, call: McpCall, line: bytes) -> None:
        with self._starting:
            if self._server is None:
                try:
                    self._server = self._start(self._parent.for_live_server())
                except PlayheadError as error:
                    call.answered(calls.error_reply(str(error)))
                    self._link.settle()
                    raise
            self._server.expect(call)
            self._server.greet(self._handshake)
            self._handshake.clear()
        self._server.write(line)

    def _deliver(self) -> None:
        """The sidecar gets a step, and `bye` after the last, before the client gets an answer and may kill us."""
        with self._sending, suppress(ReplayMiss):
            self._link.settle()
            if not self._link.is_replay and self._link.flush(_SEND_TIMEOUT_S) and self._server and self._server.is_idle:
                self._link.close()

    def _give(self, request: Message, answer: McpAnswer) -> None:
        for notification in answer.notifications:
            self._write(calls.to_line(notification))
        if answer.reply:
            self._write(calls.to_line({"id": request["id"], **answer.reply}))
        if answer.exit_code is not None:
            self._exit_code.put(answer.exit_code)

    def _write(self, line: bytes) -> None:
        with self._writing, suppress(OSError):  # A client that has gone has closed stdin too.
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
