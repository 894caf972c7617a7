"""Behind the ingress, requests make the very same call and are told different things. Each must replay its own."""

import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.e2e.inbound.conftest import free_port
from tests.e2e.sidecar.test_sidecar import control, limit_files, until
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED

# /a/b/c asks the origin for a, b and c. What it was told is only printed, so a wrong answer would change no reply.
AGENT = """
import http.server, sys, httpx

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        trace = {"traceparent": self.headers["X-Trace"] or self.headers["traceparent"]} if body == b"traced" else {}
        for path in self.path[1:].split("/"):
            told = client.get(path.replace("-", "/"), headers=trace).text
            if path == "stock":
                print("told", told, file=sys.stderr, flush=True)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

client = httpx.Client(base_url=sys.argv[2], timeout=45)
print("told", client.get("stock").text, file=sys.stderr)
server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("listening", file=sys.stderr, flush=True)
server.serve_forever()
"""


class Fronted:
    def __init__(self, playhead, origin, *options):
        (playhead.cwd / "agent.py").write_text(AGENT)
        self.playhead, self.inner, self.port = playhead, free_port(), free_port()
        self.command = [sys.executable, "agent.py", str(self.inner), origin.url]
        self.sidecar = playhead.serve("--ingress", f"127.0.0.1:{self.port}=http://127.0.0.1:{self.inner}", *options)
        self.agent = playhead.spawn(self.command, env={"http_proxy": self.sidecar.proxy})
        self.agent.expect("listening")

    def ask(self, name, path, body="plain", **headers):
        url, headers = f"http://127.0.0.1:{self.port}/{path}", {"X-Playhead-Run": name, **headers}
        return httpx.post(url, content=body, headers=headers, trust_env=False, timeout=45)

    def replay(self, name, code=0):
        options = ["--inbound", f"http://127.0.0.1:{self.inner}"]
        return self.playhead.replay(self.command, run=name, options=options, code=code).stderr


@pytest.fixture
def stock(plain_origin):
    """Counts: the agent's call as it starts is told 1."""
    plain_origin.on("/stock", *(whole(str(number)) for number in range(1, 9)))
    return plain_origin


def told(stderr):
    return [line.split()[1] for line in stderr.splitlines() if line.startswith("told")]


def test_each_request_gets_its_own_answer_or_is_told_that_nobody_knows(playhead, stock):
    front = Fronted(playhead, stock)
    with ThreadPoolExecutor() as pool:
        # Two that overlap and both ask.
        first = pool.submit(front.ask, "first", "open-a/wait-b/stock/open-c/wait-d")
        until(lambda: any(request.path == "/open/a" for request in stock.requests))
        front.ask("second", "open-b/wait-c/stock/open-d")
        first.result()
        # Two that overlap, of which one asks.
        quiet = pool.submit(front.ask, "quiet", "open-e/wait-f")
        until(lambda: any(request.path == "/open/e" for request in stock.requests))
        front.ask("third", "stock/open-f")
        quiet.result()
    front.ask("alone", "stock", "traced")
    front.ask("other-trace", "stock", "traced", **{"X-Trace": f"00-{'7' * 32}-{'7' * 16}-01"})
    front.agent.end()
    front.sidecar.stop()

    assert "may be another run's" in front.replay("second", DIVERGED)
    assert told(front.replay("third")) == ["1", "4"]
    assert told(front.replay("alone")) == ["1", "5"]
    assert told(front.replay("other-trace")) == ["1", "6"]
    # The copy of the call at the start, and the request itself.
    assert [step["kind"] for step in playhead.steps("other-trace")] == ["http", "inbound"]


def test_overlapping_requests_of_one_trace_do_not_get_each_others_answers(playhead, stock):
    front, job = Fronted(playhead, stock), {"traceparent": f"00-{'7' * 32}-{'7' * 16}-01"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(front.ask, "first", "open-a/wait-b/stock/open-c/wait-d", "traced", **job)
        until(lambda: any(request.path == "/open/a" for request in stock.requests))
        front.ask("second", "open-b/wait-c/stock/open-d", "traced", **job)
        first.result()
    front.agent.end()
    front.sidecar.stop()

    assert "may be another run's" in front.replay("second", DIVERGED)


def test_a_strict_ingress_refuses_what_it_cannot_record(playhead, stock):
    front = Fronted(playhead, stock, "--strict")
    large = "x" * 500_000
    assert front.ask("before", "stock", large).text == large
    limit_files(front.sidecar, 8192)

    refused = front.ask("during", "stock")

    assert (refused.status_code, refused.text) == (503, "playhead: the request could not be recorded\n")
    limit_files(front.sidecar, resource.RLIM_INFINITY)


def test_the_drain_waits_for_a_boundary_that_is_between_two_calls(playhead, origin):
    def agent(url):
        import os
        import sys
        import time

        import httpx

        import playhead

        @playhead.boundary
        def slow():
            httpx.get(f"{url}/one")
            print("between", file=sys.stderr, flush=True)
            while not os.path.exists("go"):
                time.sleep(0.02)
            return httpx.get(f"{url}/two").status_code

        sys.exit(slow() != 200)

    sidecar = playhead.serve("--drain", "10m")
    env = {**playhead.client_env(sidecar), "PLAYHEAD_URL": sidecar.control}
    process = playhead.spawn(playhead.command(agent, origin.url), env=env)
    until(lambda: "playhead_steps_total 2" in control(sidecar, "GET", "/metrics").text)
    process.expect("between")
    sidecar.process.signal(signal.SIGTERM)
    until(lambda: control(sidecar, "GET", "/readyz").status_code == 503)
    (playhead.cwd / "go").touch()

    assert (process.wait().code, sidecar.process.wait().code) == (0, 0)
    assert playhead.failures() == [None] * 3


def test_background_work_for_one_user_is_not_put_into_the_next_users_run(playhead, stock):
    front = Fronted(playhead, stock)
    front.ask("ada", "open-a", Cookie="user=ada")
    with ThreadPoolExecutor() as pool:
        bea = pool.submit(front.ask, "bea", "open-b/wait-c", Cookie="user=bea")
        until(lambda: any(request.path == "/open/b" for request in stock.requests))
        httpx.get(f"{stock.url}/mail", headers={"Cookie": "user=ada"}, proxy=front.sidecar.proxy)
        stock.open("c")
        bea.result()
    front.agent.end()
    front.sidecar.stop()

    exports = [playhead.cli("export", name, "-o", "-").stdout for name in ("ada", "bea")]
    assert ["/mail" in each for each in exports] == [True, False]
