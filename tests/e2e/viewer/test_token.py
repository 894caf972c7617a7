"""Another user of the machine can reach the viewer's port and read command lines, but does not have the token."""

import signal
import stat
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx


def get(url, **options):
    return httpx.get(url, trust_env=False, **options)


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
