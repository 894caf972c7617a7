"""The middleware alone, with the events that it sends."""

import asyncio
from base64 import b64decode
from types import SimpleNamespace

import pytest

from playhead import asgi
from playhead.asgi import PlayheadMiddleware

START = {"type": "http.response.start", "status": 200, "headers": [(b"a", b"b")]}


@pytest.fixture
def events(monkeypatch) -> list[dict]:
    sent: list[dict] = []
    link = SimpleNamespace(is_replay=False, process=1, send=sent.append, settle_async=lambda: asyncio.sleep(0))
    monkeypatch.setattr(asgi, "current_link", lambda: link)
    return sent


async def echo(_, receive, send):
    await send(START)
    more = True
    while more:
        message = await receive()
        more = message["more_body"]
        await send({"type": "http.response.body", "body": message["body"], "more_body": more})


async def request(app, *pieces: bytes, path: str = "/echo") -> list[dict]:
    """Everything that crossed, in order."""
    crossed, left = [], list(pieces or [b""])

    async def receive():
        crossed.append({"type": "http.request", "body": left.pop(0), "more_body": bool(left)})
        return crossed[-1]

    async def send(message):
        crossed.append(message)

    await app({"type": "http", "method": "POST", "path": path, "headers": []}, receive, send)
    return crossed


def kinds(events: list[dict]) -> list[str]:
    return [event["event"] for event in events]


def test_without_a_sidecar_the_application_gets_the_servers_own_functions(monkeypatch):
    monkeypatch.setattr(asgi, "current_link", lambda: None)
    got = []

    async def app(*arguments):
        got.extend(arguments)

    asyncio.run(PlayheadMiddleware(app)({"type": "http"}, input, print))
    assert got == [{"type": "http"}, input, print]


def test_the_same_messages_cross_in_the_same_order_and_twice_wrapped_is_one_run(events):
    wrapped = PlayheadMiddleware(PlayheadMiddleware(echo))
    assert asyncio.run(request(wrapped, b"a", b"b")) == asyncio.run(request(echo, b"a", b"b"))
    assert kinds(events) == ["run", "begin", "end", "run-end"]
    assert b64decode(events[1]["arguments"]["$http"]["body"]) == b"ab"
    assert [b64decode(data) for _, data in events[2]["items"]] == [b"a", b"b"]


def test_a_body_past_the_limit_passes_and_is_recorded_as_lost(events, monkeypatch):
    monkeypatch.setattr(asgi, "_MAX_BYTES", 5)
    pieces = b"abc", b"def", b"ghi"
    assert asyncio.run(request(PlayheadMiddleware(echo), *pieces)) == asyncio.run(request(echo, *pieces))
    assert "larger than" in events[1]["lost"]
    assert (events[2]["error"]["kind"], events[2]["items"]) == ("lost", [])


def test_a_task_that_never_ends_holds_the_run_only_for_its_linger_and_is_left_running(events):
    async def main():
        tasks = []

        async def app(*arguments):
            tasks.append(asyncio.create_task(asyncio.Event().wait()))
            await echo(*arguments)

        await request(PlayheadMiddleware(app, linger=0.01))
        assert "run-end" not in kinds(events)
        while "run-end" not in kinds(events):
            await asyncio.sleep(0.01)
        assert not tasks[0].done()

    asyncio.run(main())


def test_a_run_ends_once_when_its_tasks_and_theirs_have_ended(events):
    async def main():
        gates, tasks = [asyncio.Event() for _ in range(3)], []

        async def parent():
            await gates[0].wait()
            tasks.append(asyncio.create_task(gates[2].wait()))

        async def app(*arguments):
            tasks.extend(map(asyncio.create_task, (parent(), gates[1].wait())))
            await echo(*arguments)

        await request(PlayheadMiddleware(app))
        for number, gate in enumerate(gates):
            assert "run-end" not in kinds(events)
            gate.set()
            await tasks[number]
            await asyncio.sleep(0)
        assert kinds(events).count("run-end") == 1

    asyncio.run(main())


def test_a_name_that_raises_falls_back_and_a_skipped_path_leaves_nothing(events):
    app = PlayheadMiddleware(echo, name=lambda scope: scope["user"], skip=["POST /internal/*"])
    asyncio.run(request(app, path="/internal/jobs"))
    assert events == []
    asyncio.run(request(app, path="/healthz"))
    assert events[0]["run"]["name"] == "POST /healthz"
