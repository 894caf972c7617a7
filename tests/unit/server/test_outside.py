import pytest

from playhead_addons.protocol import Upstream
from playhead_proxy.errors import PlayheadError
from playhead_proxy.server.upstream import route, trusted


def test_without_proxy_variables_there_is_no_route():
    assert route({"NO_PROXY": "localhost"}) is None


def test_each_scheme_has_its_proxy_and_lower_case_wins():
    choose = route({"HTTPS_PROXY": "http://upper.test:1", "https_proxy": "me:p%40ss@lower.test:2"})
    assert choose("https", "api.test", 443) == Upstream("http", "lower.test", 2, "Basic bWU6cEBzcw==")
    assert choose("http", "api.test", 80) is None


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("corp.test", "api.corp.test", True),
        (".corp.test, other.test", "corp.test", True),
        ("corp.test", "notcorp.test", False),
        ("api.test:443", "api.test", True),
        ("api.test:8443", "api.test", False),
        ("127.0.0.0/8", "127.0.0.2", True),
        ("::1", "::1", True),
        ("*", "api.test", True),
    ],
)
def test_no_proxy_exempts_what_it_names(no_proxy, host, direct):
    choose = route({"HTTPS_PROXY": "http://proxy.test:3128", "NO_PROXY": no_proxy})
    assert (choose("https", host, 443) is None) is direct


@pytest.mark.parametrize("url", ["socks5://me:hunter2@proxy.test:1080", "http://me:hunter2@proxy.test:port"])
def test_an_unusable_proxy_is_named_without_its_password(url):
    with pytest.raises(PlayheadError, match="HTTPS_PROXY") as raised:
        route({"HTTPS_PROXY": url})
    assert "hunter2" not in str(raised.value)


def test_a_trust_file_without_certificates_is_named(tmp_path):
    (tmp_path / "empty.pem").write_text("nothing here")
    with pytest.raises(PlayheadError, match=r"SSL_CERT_FILE names .*empty\.pem.*no PEM certificate"):
        trusted({"SSL_CERT_FILE": str(tmp_path / "empty.pem")})
