"""A suite that uses mitmproxy itself finds it unchanged after a replay."""

import sys

from tests.harness.origin import whole

SUITE = """
import logging, sys
import httpx, pytest


def state():
    modules = {name: module for name, module in sys.modules.items() if name.startswith("mitmproxy")}
    return {f"{name}.{key}": value for name, module in modules.items() for key, value in vars(module).items()}


def is_ours(value):
    names = getattr(value, "__module__", None), type(value).__module__
    return any(str(name).startswith("playhead") for name in names) or type(value).__name__ == "SimpleNamespace"


@pytest.mark.playhead("incident.playhead")
@pytest.mark.parametrize("again", range(2))
def test_a_replay(again):
    assert httpx.post(BROKER + "/orders").json() == {"status": "filled"}
    assert is_ours(state()["mitmproxy.proxy.layers.http.Http1Client"])
    assert "flask" not in sys.modules


def test_nothing_of_playheads_is_left():
    from mitmproxy import ctx, hooks

    assert [name for name, value in state().items() if is_ours(value)] == []
    assert [name for name, hook in hooks.all_hooks.items() if is_ours(hook)] == []
    assert not hasattr(ctx, "master")
    assert (logging.getLogger("mitmproxy").propagate, logging.getLogger("mitmproxy").handlers) == (True, [])


def test_its_own_imports_work():
    import mitmproxy.addons.core
    import mitmproxy.master

    assert mitmproxy.addons.core.Core and mitmproxy.addons.anticache.AntiCache and mitmproxy.addons.termlog.TermLog
    assert mitmproxy.master.Master and len(mitmproxy.addons.default_addons()) > 20
"""


def test_mitmproxy_is_as_it_was_after_a_replay_and_imports_as_usual(playhead, origin):
    origin.on("/orders", whole({"status": "filled"}))
    playhead.record([sys.executable, "-c", f"import httpx; httpx.post('{origin.url}/orders')"])
    playhead.cli("export", "last", "-o", "incident.playhead")
    (playhead.cwd / "test_it.py").write_text(f"BROKER = {origin.url!r}\n{SUITE}")

    with playhead.offline():
        assert "4 passed" in playhead.direct([sys.executable, "-m", "pytest", "-q"]).stdout
