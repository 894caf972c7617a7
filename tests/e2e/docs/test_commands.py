"""Each page's commands, run as they are written. The integrations' commands are run in tests/external/frameworks."""

import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.harness.manual import PAGES, Reader, blocks
from tests.harness.process import eventually
from tests.unit.evals.trading import Trader

AGENT = [sys.executable, "agent.py"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(autouse=True)
def scene(playhead, origin):
    shutil.copytree(Path(__file__).with_name("scene"), playhead.cwd, dirs_exist_ok=True)
    Trader(origin, playhead)
    playhead.env |= {"API": origin.url, "UVICORN_PORT": str(free_port())}
    playhead.env |= {f"PLAYHEAD_{name}": f"127.0.0.1:{free_port()}" for name in ("LISTEN", "CONTROL")}


@pytest.fixture
def incident(playhead):
    playhead.record(AGENT, options=["--name", "incident", "--label", "customer=acme"])


def ask_for_a_refund(port):
    def attempt():
        with suppress(httpx.TransportError):
            return httpx.post(f"http://127.0.0.1:{port}/refunds", json={"for": "order 88231"}, trust_env=False)

    return eventually(attempt)


def stop(process):
    process.signal(signal.SIGTERM)
    return process.wait()


def test_readme(playhead):
    with Reader(playhead, "README") as reader:
        reader.skip("make demo", "pip install")
        recorded = reader.follow()
        assert "place_order" in reader.follow().stdout
        assert reader.follow().stdout == recorded.stdout == "{'status': 'filled'}\n"


def test_blame(playhead):
    playhead.record(AGENT, options=["--boundary", "tools.db:Index.search=retrieval"])
    with Reader(playhead, "guides/evals#find-what-caused-a-bad-decision") as reader:
        reader.swaps = {" last 2 ": " last 2 --repeat 10 "}
        assert "Be reckless." in reader.follow().stdout


def test_commands(playhead):
    with Reader(playhead, "reference/commands") as reader:
        reader.swaps = {"    #": "; complete -p playhead #"}
        assert "_playhead_completion" in reader.follow().stdout


def test_cut_points(playhead, incident):
    (playhead.cwd / "fixed").touch()
    with Reader(playhead, "guides/cut-points") as reader:
        assert "refused" in reader.follow().stdout


def test_evals(playhead, incident):
    playhead.cli("export", "last", "-o", "incident.playhead")
    (playhead.cwd / "suite.toml").write_text(blocks(PAGES["guides/evals"], "toml")[0])
    with Reader(playhead, "guides/evals#run-a-suite") as reader:
        # The stand-in takes no notice of that prompt, and stays at 70%.
        assert "21/30" in reader.follow(code=1).stdout
        assert reader.follow().stdout.count("result=failed") == 30 + 9


def test_fixtures(playhead, incident):
    with Reader(playhead, "guides/sharing#fixtures") as reader:
        reader.follow(4)
    assert "CUST-42" not in (playhead.cwd / "tests/refund.playhead").read_text()


def test_importing(playhead, origin):
    (playhead.cwd / "agent.py").write_text(f"import httpx\nprint(httpx.get('{origin.url}/refund').text)")
    (playhead.cwd / "tests/cassettes").mkdir(parents=True)
    (playhead.cwd / "tests/cassettes/test_refund.yaml").write_text(
        f"interactions:\n- request: {{method: GET, uri: '{origin.url}/refund', body: null, headers: {{}}}}\n"
        "  response: {status: {code: 200, message: OK}, headers: {}, body: {string: paid}}\nversion: 1\n"
    )
    with Reader(playhead, "guides/sharing#cassettes-and-har-files") as reader:
        assert reader.follow(2).stdout == "paid\n"
        reader.follow()


def test_inbound(playhead):
    port, ingress = playhead.env["UVICORN_PORT"], free_port()
    with Reader(playhead, "guides/web-services") as reader:
        recording = reader.start()
        ask_for_a_refund(port)
        stop(recording)
        run = reader.follow().stdout.splitlines()[1].split()[0]
        reader.swaps = {":8000": f":{port}", ":8090": f":{ingress}", " RUN ": f" {run} "}
        assert '"amount":15' in reader.follow().stdout
        sidecar = reader.start()
        assert ask_for_a_refund(ingress).status_code == 502
        stop(sidecar)
        (playhead.cwd / "fixed").touch()
        assert '"amount":0' in reader.follow().stdout


def test_isolation(playhead, incident):
    with Reader(playhead, "reference/isolation") as reader:
        reader.swaps = {"db.internal:5432": f"localhost:{free_port()}", ":5432": f":{free_port()}"}
        reader.swaps["/run/postgresql"] = str(playhead.tmp)
        assert "but for" in reader.follow(2).stderr


def test_object_storage(playhead):
    port = playhead.env["UVICORN_PORT"]
    shutil.copy(playhead.cwd / "shop.py", playhead.cwd / "app.py")
    with Reader(playhead, "guides/staging#push-runs-to-a-bucket") as reader:
        reader.swaps = {"s3://recordings": (playhead.tmp / "bucket").as_uri(), ":8000": f":{port}"}
        sidecar = reader.start()
        sidecar.expect("control http")
        control = {"PLAYHEAD_URL": f"http://{playhead.env['PLAYHEAD_CONTROL']}"}
        service = playhead.spawn([sys.executable, "-m", "uvicorn", "app:app"], env=control)
        ask_for_a_refund(port)
        stop(service)
        stop(sidecar)
        shutil.rmtree(playhead.store)
        reader.swaps |= {"yesterday 14:00": "1h", "yesterday 16:00": "today"}
        reader.swaps["1cd1170b"] = reader.follow(2).stdout.splitlines()[1][:8]
        assert '"amount":15' in reader.follow(2).stdout


def test_record_and_replay(playhead):
    with Reader(playhead, "guides/record-and-replay") as reader:
        assert reader.follow().stdout == reader.follow().stdout == "{'status': 'filled'}\n"
        assert "incident" in reader.follow().stdout
        assert "place_order" in reader.follow().stdout
        assert "Sell $1,000" in reader.follow().stdout
        reader.follow()


def test_tools(playhead):
    with Reader(playhead, "guides/tools#without-editing-the-agent") as reader:
        reader.follow()
    assert [step["kind"] for step in playhead.steps()] == ["retrieval", "llm", "tool"]


def test_sidecar(playhead):
    with Reader(playhead, "guides/staging#run-a-sidecar") as reader:
        sidecar = reader.start()
        sidecar.expect("control http")
        reader.follow(2)
        stop(sidecar)
    assert [step["kind"] for step in playhead.steps("trial")] == ["llm", "tool"]


def test_pytest(playhead, incident):
    with Reader(playhead, "guides/pytest") as reader:
        reader.follow(2)
    assert "place_order" in (playhead.cwd / "tests/test_big_order.py").read_text()
