"""What the S3 client does with its environment, against a scripted endpoint. tests/external has a real server."""

import pytest

from tests.harness.origin import whole
from tests.unit.remote.runs import conversation, keep

EMPTY = '<?xml version="1.0"?><ListBucketResult></ListBucketResult>'
LS = ("ls", "--remote", "s3://bucket/staging")


def reaching(url, **more):
    return {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", **more}


@pytest.mark.parametrize(("tls", "host"), [(False, "127.0.0.1"), (True, "127.0.0.1"), (True, "localhost")])
def test_the_proxy_variables_are_ignored(playhead, make_origin, tls, host):
    endpoint, proxy = make_origin(tls=tls, http2=False, host=host), make_origin(tls=False)
    endpoint.on("/bucket", whole(EMPTY))
    names = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    variables = {spelling: proxy.url for name in names for spelling in (name, name.lower())}
    env = reaching(endpoint.url.replace("127.0.0.1", host), AWS_ALLOW_HTTP=str(not tls).lower(), **variables)
    assert "No runs in s3://bucket/staging" in playhead.cli(*LS, env=env).stderr
    assert (len(endpoint.requests), proxy.connections) == (1, 0)


def test_a_proxy_named_for_the_bucket_is_used(playhead, plain_origin, closed_port):
    env = reaching(f"http://127.0.0.1:{closed_port}", AWS_ALLOW_HTTP="true", AWS_PROXY_URL=plain_origin.url)
    playhead.cli(*LS, env=env, code=2)
    assert plain_origin.requests


def test_plain_http_must_be_allowed(playhead, plain_origin):
    assert "Set AWS_ALLOW_HTTP=true" in playhead.cli(*LS, env=reaching(plain_origin.url), code=2).stderr
    assert plain_origin.connections == 0


def test_a_refusal_is_one_line_that_does_not_quote_the_signed_request(playhead, origin):
    error = "<Error><Code>SignatureDoesNotMatch</Code><Message>No.</Message><CanonicalRequest>token</CanonicalRequest>"
    origin.on("/bucket", whole(error, status=403))
    result = playhead.cli(*LS, env=reaching(origin.url), code=2)
    assert result.stderr == "playhead: cannot list s3://bucket/staging: SignatureDoesNotMatch: No.\n"


def test_a_push_to_an_endpoint_that_is_down_says_why(playhead, closed_port):
    keep(playhead.store, conversation("one"))
    env = reaching(f"https://127.0.0.1:{closed_port}")
    (line,) = playhead.cli("push", "--remote", "s3://bucket", env=env, code=2).stderr.splitlines()
    assert line.startswith("playhead: cannot write to s3://bucket: Connection refused")
