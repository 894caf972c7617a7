"""The `playhead` command as a user runs it, with a store, working directory, home and environment of its own.

    def agent(url):
        print(httpx.get(url).text)

    recorded = playhead.roundtrip(agent, origin.url)

An agent is a function followed by its arguments (see script.py), or a command as a list.
"""

import dataclasses
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.listener import Listener
from tests.harness.process import Process, Result
from tests.harness.script import source_of

type Agent = Callable | list[str]
type Env = Mapping[str, str] | None

DIVERGED = 123
FAILED = 125


@dataclass(frozen=True)
class Sidecar:
    process: Process
    proxy: str
    control: str

    def stop(self) -> Result:
        self.process.signal(signal.SIGTERM)
        return self.process.wait()


class Playhead:
    def __init__(self, root: Path, *, trust: Path, listeners: Sequence[Listener]) -> None:
        self.cwd, self.home, self.tmp, self._logs = folders = [root / name for name in ("cwd", "home", "tmp", "logs")]
        for folder in folders:
            folder.mkdir()
        self.store = root / "store"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "SSL_CERT_FILE": str(trust),
            "PLAYHEAD_STORE": str(self.store),
        }
        self._listeners = listeners
        self._processes: list[Process] = []

    def roundtrip(self, agent: Agent, *arguments: object, code: int = 0, env: Env = None) -> Result:
        """Record, replay, and require the same output and exit code with no connection made. Returns the recording."""
        recorded = self.record(agent, *arguments, code=code, env=env)
        assert recorded.stdout, f"an agent that prints nothing proves nothing: {recorded}"
        replayed = self.replay(agent, *arguments, code=code, env=env)
        assert replayed.stdout == recorded.stdout, replayed.stderr
        return recorded

    def record(
        self, agent: Agent, *arguments: object, options: Sequence[str] = (), code: int = 0, env: Env = None
    ) -> Result:
        return _exited(code, self.start_recording(agent, *arguments, options=options, env=env).finish())

    def replay(
        self,
        agent: Agent,
        *arguments: object,
        run: str = "last",
        options: Sequence[str] = (),
        code: int = 0,
        env: Env = None,
    ) -> Result:
        with self.offline():
            result = self.start("replay", run, *options, "--", *self.command(agent, *arguments), env=env).finish()
        return _exited(code, result)

    def direct(self, agent: Agent, *arguments: object, code: int = 0, env: Env = None) -> Result:
        """Run the agent with no Playhead, for comparison."""
        return _exited(code, self.spawn(self.command(agent, *arguments), env=env).finish())

    def cli(self, *words: str, code: int = 0, env: Env = None) -> Result:
        return _exited(code, self.start(*words, env=env).finish())

    def runs(self) -> list[dict]:
        return json.loads(self.cli("ls", "--json").stdout)

    def show(self, run: str = "last") -> dict:
        return json.loads(self.cli("show", run, "--json").stdout)

    def steps(self, run: str = "last") -> list[dict]:
        return self.show(run)["steps"]

    def failures(self, run: str = "last") -> list[str | None]:
        """The kind of each step's error."""
        return [step["error"] and step["error"]["kind"] for step in self.steps(run)]

    def everything_stored(self) -> bytes:
        """Every file that Playhead could have written, followed by every value of every run, decoded."""
        from playhead_proxy.store import Store

        files = [path for folder in (self.store, self.home, self.tmp) for path in folder.rglob("*") if path.is_file()]
        parts = [path.read_bytes() for path in files]
        ids = [run["id"] for run in self.runs()]
        store = Store.open(self.store)
        try:
            for run_id in ids:
                parts.extend(_leaves(store.load(run_id)))
        finally:
            store.close()
        return b"\n".join(parts)

    @contextmanager
    def offline(self) -> Iterator[None]:
        """Require that nothing connects to any of the test's origins meanwhile."""
        before = sum(listener.connections for listener in self._listeners)
        yield
        made = sum(listener.connections for listener in self._listeners) - before
        assert made == 0, f"{made} connection(s) reached an origin"

    def serve(self, *options: str, env: Env = None) -> Sidecar:
        process = self.start("serve", *options, "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0", env=env)
        ready = process.expect(r"playhead: proxy (http://127\.0\.0\.1:\d+), control (http://127\.0\.0\.1:\d+)\n")
        return Sidecar(process, *ready.groups())

    def client_env(self, sidecar: Sidecar) -> dict[str, str]:
        """The least that a client needs to go through the sidecar."""
        certificate = self.cwd / "playhead.pem"
        certificate.write_text(self.cli("ca").stdout)
        return {"HTTPS_PROXY": sidecar.proxy, "SSL_CERT_FILE": str(certificate)}

    def start_recording(
        self, agent: Agent, *arguments: object, options: Sequence[str] = (), env: Env = None
    ) -> Process:
        return self.start("record", *options, "--", *self.command(agent, *arguments), env=env)

    def start(self, *words: str, env: Env = None) -> Process:
        return self.spawn([sys.executable, "-m", "playhead_proxy", *words], env=env)

    def spawn(self, command: Sequence[str], *, env: Env = None) -> Process:
        process = Process(command, cwd=self.cwd, env={**self.env, **(env or {})}, logs=self._logs)
        self._processes.append(process)
        return process

    def command(self, agent: Agent, *arguments: object) -> list[str]:
        if isinstance(agent, list):
            return [*agent, *map(str, arguments)]
        script = self.cwd / f"{agent.__name__}.py"
        script.write_text(source_of(agent, *arguments), encoding="utf-8")
        return [sys.executable, script.name]

    def close(self) -> None:
        for process in self._processes:
            process.end()


def _exited(code: int, result: Result) -> Result:
    assert result.code == code, f"expected exit code {code}, got {result}"
    return result


def _leaves(value: object) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, str):
        yield value.encode("utf-8", "surrogatepass")
    elif isinstance(value, Mapping):
        yield from _leaves(list(value.items()))
    elif isinstance(value, Sequence):
        for item in value:
            yield from _leaves(item)
    elif dataclasses.is_dataclass(value):
        yield from _leaves([getattr(value, field.name) for field in dataclasses.fields(value)])
        # A response's chunks joined, which shows what no single chunk does.
        yield getattr(value, "body", b"")
