"""mitmproxy is patched while a proxy runs, and only then."""

import asyncio
import logging

import pytest
from mitmproxy.proxy.layers import http

from playhead_addons.embed import Proxy, Trust
from playhead_proxy.server.authority import Authority


class Handler:
    def crashed(self, error):
        raise error


def state():
    log = logging.getLogger("mitmproxy")
    return http.Http1Client, log.propagate, log.handlers[:], logging.getLogger().handlers[:]


def test_the_patches_last_until_the_last_proxy_closes_and_return_with_the_next(tmp_path):
    key, before = Authority.open(tmp_path).key_file, state()

    async def overlap():
        first, second = (Proxy(Handler(), authority=key, trust=Trust(None)) for _ in range(2))
        await first.close()
        await first.close()
        assert http.Http1Client.__module__ == "playhead_addons._mitm.patches"
        await second.close()

    for _ in range(2):
        asyncio.run(overlap())
        assert state() == before


def test_a_proxy_that_cannot_start_leaves_no_patch(tmp_path):
    async def start():
        Proxy(Handler(), authority=tmp_path / "missing.pem", trust=Trust(None))

    before = state()
    with pytest.raises(FileNotFoundError):
        asyncio.run(start())
    assert state() == before
