"""Another user of the machine can reach the viewer's port and read command lines, but does not have the token."""

import signal
import stat
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from playhead_proxy.match.rules import Rules
from playhead_proxy.server.viewer.api import Api
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.store import Store
from tests.e2e.viewer import samples


def get(url, **options):
    return httpx.get(url, trust_env=False, **options)


def test_no_endpoint_answers_without_the_token(playhead, viewer):
    samples.put(playhead.store, samples.run("abc123"), samples.trade())
    asked = {"run": "last", "step": 1, "part": "request", "q": "trade", "left": "last", "right": "last"}
    for name in Api(RunSource(Store(playhead.store)), Rules()).endpoints():
        url = f"{viewer.url}api/{name}"
        assert get(url, params=asked | {"token": viewer.token}).status_code == 200
        for wrong in ({}, {"token": ""}, {"token": viewer.token[:-1]}, {"token": "é"}):
            refused = get(url, params=asked | wrong)
            assert (refused.status_code, list(refused.json())) == (403, ["error"])
    for path in ("%61pi/runs", "api%2Fruns", "/api/runs", "js/..%2Fapi/runs"):
        assert get(viewer.url + path).status_code in (403, 404)


def test_the_printed_address_works_as_it_is_and_sets_no_cookie_for_other_ports_to_get(viewer):
    page = get(viewer.link)
    assert (page.status_code, page.headers.get("set-cookie")) == (200, None)
    assert get(f"{viewer.url}api/runs", headers={"Authorization": f"token {viewer.token}"}).status_code == 200
    refused = get(viewer.url)
    assert refused.status_code == 403 and viewer.token not in refused.text


def test_each_viewer_has_its_own_token(viewer, start_viewer):
    assert get(f"{start_viewer().url}api/runs", params={"token": viewer.token}).status_code == 403


def test_the_browser_gets_the_token_by_a_private_file_and_not_on_its_command_line(playhead):
    program = "import sys; from playhead_proxy.cli import main; sys.stdout.isatty = lambda: True; main()"
    words = [sys.executable, "-c", program, "ui", "--listen", "127.0.0.1:0"]
    process = playhead.spawn(words, env={"BROWSER": "echo opened %s"})
    url, token = process.expect(r"(http://\S+token=(\w+))\n").groups()
    opened = process.expect(r"opened (\S+)\n")[1]
    file = Path(urlsplit(opened).path)
    assert token not in opened and url in file.read_text()
    assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    process.signal(signal.SIGTERM)
    process.wait()
    assert not file.parent.exists()
