"""A sidecar has the launcher's limits, at its proxy and at its ingress."""

import socket

import httpx

from tests.e2e.limits.lowered import MIB

BODY = b"x" * 3 * MIB


def test_a_body_past_the_limit_passes_a_recording_sidecar_and_not_a_replaying_one(lowered, plain_origin):
    sidecar = lowered.serve()
    assert httpx.post(plain_origin.url, content=BODY, proxy=sidecar.proxy).status_code == 200
    sidecar.stop()
    assert plain_origin.requests[0].body == BODY
    assert lowered.failures() == ["lost"]

    sidecar = lowered.serve("--replay", "last")
    with lowered.offline():
        refused = httpx.post(plain_origin.url, content=BODY, proxy=sidecar.proxy)
    assert "limit of 1 MiB" in refused.reason_phrase


def test_the_ingress_passes_a_body_past_the_limit_and_refuses_too_many_headers(lowered, plain_origin):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    sidecar = lowered.serve("--ingress", f"{address}={plain_origin.url}")
    with httpx.Client(base_url=f"http://{address}", trust_env=False) as client:
        assert client.post("/", content=BODY).status_code == 200
        assert client.get("/", headers={f"x-{number}": "1" for number in range(129)}).status_code == 400
    sidecar.stop()
    assert [each.body for each in plain_origin.requests] == [BODY]
    assert lowered.failures() == ["lost"]
