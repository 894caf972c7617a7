"""Passes each of the client's messages to the server, or in a replay answers it from the run."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from playhead import ReplayMiss
from playhead._embedding import CANCEL_TIMEOUT_S, Link, inherited_scope, run_field
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation import process
from playhead_proxy.mcp import calls
from playhead_proxy.mcp.calls import Message, StdioCall
from playhead_proxy.mcp.identity import ServerIdentity
from playhead_proxy.mcp.parent_run import ParentRun

_HANDSHAKE = ("initialize", "notifications/initialized", "logging/setLevel")
_OWN_ID = "playhead-handshake"
_SEND_TIMEOUT_S = 1.0


def run(command: Sequence[str], name: str | None) -> NoReturn:
    if parent := ParentRun.find():
        if parent.token:
            os.environ["PLAYHEAD_TOKEN"] = parent.token
        code = Shim(command, ServerIdentity(command, name, parent.at_the_start()), parent).run()
        sys.stderr.flush()
        os._exit(code)  # A thread may be reading stdin, which Python's own shutdown would trip over.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the server would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        raise process.CannotStart(command[0], error) from None


class Shim:
    """One thread reads the client, and one the server once there is one. In a replay each request has its own too."""

    def __init__(self, command: Sequence[str], identity: ServerIdentity, parent: ParentRun) -> None:
        self._command, self._identity, self._parent = command, identity, parent
        self._link = Link(parent.url, parent.mode(), sys.exit)
        self._scope = inherited_scope(parent.variables)
        self._server: subprocess.Popen[bytes] | None = None
        self._pending: dict[str, StdioCall] = {}
        """The calls that the server has yet to answer."""
        self._given_up: dict[str, threading.Event] = {}
        """One for each request that is being answered from the run."""
        self._handshake: list[Message] = []
        """What the client has said that a server must hear before a live call."""
        self._own_answer = threading.Semaphore(0)
        self._is_closing = False
        self._starting, self._sending, self._client_turn, self._server_turn = (threading.Lock() for _ in range(4))
        self._exit_code: queue.SimpleQueue[int] = queue.SimpleQueue()

    def run(self) -> int:
        # A client gives its server keys that Playhead was not started with, and the server may quote them.
        given = {"variables": self._parent.for_recorded_server(), "command": list(self._command)}
        self._link.send({"event": "secrets", "run": run_field(self._scope.run), **given})
        with suppress(ReplayMiss):  # Each request will say that the sidecar cannot be reached.
            self._link.settle()
        if not self._link.is_replay:
            self._start(self._parent.for_recorded_server())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._signalled)
        threading.Thread(target=self._read_client, daemon=True).start()
        code = self._exit_code.get()
        self._link.close()
        return code

    def _signalled(self, number: int, _: object) -> None:
        self._is_closing = True
        if self._server:
            self._server.send_signal(number)
        else:
            self._exit_code.put(128 + number)

    # The client's side

    def _read_client(self) -> None:
        answering: list[threading.Thread] = []
        for line in sys.stdin.buffer:
            message = calls.parse(line)
            if self._link.is_replay and not message and line.strip():
                message = {"id": None, "method": "(a batch, or no JSON-RPC)"}
            if not calls.is_request(message) or (message["method"] == "ping" and not self._link.is_replay):
                self._pass_on(message, line)
            elif message["method"] == "ping":  # It is no step, since how many there are depends on timing.
                self._to_client(calls.to_line({"id": message["id"], "result": {}}))
            elif self._link.is_replay:
                # The sidecar may hold one answer back until another has been asked for.
                call = StdioCall(self._link, self._scope, message, self._identity)
                given_up = self._given_up[call.key] = threading.Event()
                answering = [thread for thread in answering if thread.is_alive()]
                answering.append(threading.Thread(target=self._replay, args=(call, line, given_up), daemon=True))
                answering[-1].start()
            else:
                call = StdioCall(self._link, self._scope, message, self._identity)
                with self._sending:
                    self._link.send(call.begin)
                    self._pending[call.key] = call
                self._to_server(line)
        for given_up in list(self._given_up.values()):
            given_up.set()
        for thread in answering:
            thread.join()
        self._is_closing = True
        if self._server and self._server.stdin:
            with self._server_turn, suppress(OSError):
                self._server.stdin.close()
        else:
            self._exit_code.put(0)

    def _pass_on(self, message: Message, line: bytes) -> None:
        """Takes what is no step."""
        with self._starting:
            if message.get("method") == "notifications/cancelled":
                key = calls.id_key(calls.params_of(message).get("requestId"))
                self._given_up.get(key, threading.Event()).set()
                with self._sending:
                    if call := self._pending.pop(key, None):
                        call.unanswered()
            if self._server:
                self._to_server(line)
            elif message.get("method") in _HANDSHAKE:
                self._handshake.append(message)

    def _replay(self, call: StdioCall, line: bytes, given_up: threading.Event) -> None:
        outcome: Message = {}
        try:
            verdict = self._link.ask(call.begin)
            if verdict.get("verdict") == "run":
                self._go_live(call, line)
            elif verdict.get("verdict") == "serve":
                outcome = call.serve(verdict, self._to_client)
                if not outcome and not given_up.wait(verdict.get("seconds", 0) + CANCEL_TIMEOUT_S):
                    outcome = call.missed("in the recording the client gave up on it, so its answer is not known")
            elif verdict.get("verdict") != "stop":  # Then the agent is about to be ended, and should see no error.
                outcome = calls.error_reply(str(verdict.get("message")))
        except (ReplayMiss, PlayheadError) as error:
            outcome = calls.error_reply(str(error))
        self._given_up.pop(call.key, None)
        if "result" in outcome and call.request["method"] in _HANDSHAKE and not self._server:
            self._handshake.append(call.request)
        if "exit" in outcome:
            self._exit_code.put(outcome["exit"])
        elif outcome:
            self._to_client(calls.to_line({"id": call.request["id"], **outcome}))

    def _to_client(self, line: bytes) -> None:
        with self._client_turn, suppress(OSError):  # A client that has gone has closed stdin too.
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    # The server's side

    def _start(self, environment: Mapping[str, str]) -> None:
        try:
            server = subprocess.Popen(self._command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise process.CannotStart(self._command[0], error) from None
        self._server = server
        threading.Thread(target=self._read_server, args=(server,), daemon=True).start()

    def _go_live(self, call: StdioCall, line: bytes) -> None:
        with self._starting:
            if self._server is None:
                try:
                    self._start(self._parent.for_live_server())
                except PlayheadError as error:
                    call.answered(calls.error_reply(str(error)))
                    self._link.settle()
                    raise
            self._pending[call.key] = call
            for message in self._handshake:
                if calls.is_request(message):  # The client has had its answer already.
                    self._to_server(calls.to_line({**message, "id": _OWN_ID}))
                    self._own_answer.acquire()
                else:
                    self._to_server(calls.to_line(message))
            self._handshake.clear()
        self._to_server(line)

    def _to_server(self, line: bytes) -> None:
        assert self._server and self._server.stdin
        with self._server_turn, suppress(OSError, ValueError):  # If it has gone, its reader is about to say so.
            self._server.stdin.write(line)
            self._server.stdin.flush()

    def _read_server(self, server: subprocess.Popen[bytes]) -> None:
        for line in server.stdout or ():
            message = calls.parse(line)
            if message.get("id") == _OWN_ID:
                self._own_answer.release()
            else:
                self._note(message)
                self._to_client(line)
        code = server.wait()
        code = 128 - code if code < 0 else code
        while self._pending:
            self._pending.popitem()[1].unanswered(None if self._is_closing else code)
        self._exit_code.put(code)

    def _note(self, message: Message) -> None:
        method, waiting = message.get("method"), list(self._pending.values())
        if method is None:
            if "id" in message and (answered := self._pending.pop(calls.id_key(message["id"]), None)):
                answered.answered(message)
                self._deliver()
        elif "id" in message:
            # Nothing says which call a request of the server's is for.
            for call in waiting if method not in ("ping", "roots/list") else ():
                call.lost = f"the server sent the client {method} meanwhile, which is not recorded"
        elif method == calls.PROGRESS:
            for call in waiting:
                if calls.progress_token(call.request) == calls.params_of(message).get("progressToken"):
                    call.notified(message)
        elif waiting and not self._handshake:  # What it says during the handshake is not for the waiting call.
            waiting[0].notified(message)

    def _deliver(self) -> None:
        """The sidecar gets a step, and `bye` after the last, before the client gets an answer and may kill us."""
        with self._sending, suppress(ReplayMiss):
            self._link.settle()
            if not self._link.is_replay and self._link.flush(_SEND_TIMEOUT_S) and not self._pending:
                self._link.close()
