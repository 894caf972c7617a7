import re
from pathlib import Path

import httpx

from playhead_proxy.match.rules import Rules
from playhead_proxy.server import viewer as package
from playhead_proxy.server.viewer.api import Api
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.store import Store
from tests.unit.server.viewer import samples

STATIC = Path(package.__file__).parent / "static"


def get(url, **options):
    return httpx.get(url, trust_env=False, verify=False, **options)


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


def test_only_a_loopback_host_is_answered(viewer):
    def status(host):
        return viewer.request("api/runs", headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost:9000", "127.0.0.1", "[::1]:8090", "LOCALHOST")} == {200}
    assert {status(host) for host in ("site.test", "localhost.site.test", "127.0.0.1.site.test:80", "a@localhost")} == {
        403
    }


def test_another_origin_is_refused_even_on_loopback(viewer):
    def status(origin):
        return viewer.request("api/runs", headers={"Origin": origin}).status_code

    assert status(viewer.url.rstrip("/")) == 200
    assert {status(origin) for origin in ("https://site.test", "null", "http://127.0.0.1:1")} == {403}


def test_another_site_may_link_to_the_page_and_do_nothing_else(viewer):
    def status(path, site, destination):
        return viewer.request(path, headers={"Sec-Fetch-Site": site, "Sec-Fetch-Dest": destination}).status_code

    assert status("", "cross-site", "document") == 200
    assert status("api/runs", "same-origin", "empty") == 200
    assert status("", "cross-site", "iframe") == 403
    assert status("api/runs", "cross-site", "document") == 403
    assert status("api/runs", "same-site", "script") == 403


def test_every_answer_forbids_framing_sniffing_and_sharing(viewer):
    answers = [viewer.request(path) for path in ("", "js/main.js", "api/runs", "api/run", "missing")]
    answers += [viewer.request("api/runs", "OPTIONS"), viewer.request("", headers={"Host": "site.test"})]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 400, 404, 405, 403]
    for answer in answers:
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert not any(name.startswith("access-control") for name in answer.headers)


def test_a_recorded_page_leaves_only_as_json(playhead, viewer):
    page = samples.http(1, "/", reply=samples.MARKUP.encode(), headers=(("Content-Type", "text/html"),))
    samples.put(playhead.store, samples.run("a"), [page])
    answer = viewer.request("api/body", params={"run": "a", "step": 1, "part": "response"})
    assert answer.headers["content-type"] == "application/json; charset=utf-8"
    assert answer.json()["text"] == samples.MARKUP


def test_the_page_names_nothing_outside_and_parses_no_markup():
    sources = {file.name: file.read_text() for file in STATIC.rglob("*") if file.suffix in (".html", ".css", ".js")}
    assert "main.js" in sources
    assert [
        name for name, text in sources.items() if re.search(r"https?://|innerHTML|outerHTML|AdjacentHTML", text)
    ] == []
