"""How a reverse listener addresses a request."""

from urllib.parse import urlsplit

import pytest
from mitmproxy import http

from playhead_addons.listeners import Reverse
from playhead_proxy.server.address import ANY_PORT, listen


@pytest.mark.parametrize(
    ("base_url", "target", "url", "host"),
    [
        ("https://API.test", "/v1/a?b=1", "https://api.test/v1/a?b=1", "api.test"),
        ("https://api.test:443/v1/", "/a", "https://api.test/v1/a", "api.test"),
        ("http://api.test:8000/mcp", "/?a=1", "http://api.test:8000/mcp?a=1", "api.test:8000"),
        ("wss://api.test/é", "/a", "https://api.test/%C3%A9/a", "api.test"),
        ("http://[::1]:81", "/", "http://[::1]:81/", "[::1]:81"),
    ],
)
def test_a_request_is_readdressed_to_the_base_url(base_url, target, url, host):
    request = http.Request.make("GET", f"http://127.0.0.1:9000{target}", headers={"Host": "127.0.0.1:9000"})
    with listen(ANY_PORT) as listener:
        Reverse.to(base_url, listener).readdress(request)
    assert (f"{request.scheme}://{host}{request.path}", request.headers["host"]) == (url, host)
    assert request.host == urlsplit(url).hostname


@pytest.mark.parametrize("base_url", ["api.test", "ftp://a.test", "https://", "https://u:p@a.test", "http://a.test/?q"])
def test_what_is_no_base_url_is_refused(base_url):
    with listen(ANY_PORT) as listener, pytest.raises(ValueError, match="a base URL has"):
        Reverse.to(base_url, listener)
