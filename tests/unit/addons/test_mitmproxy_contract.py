"""What playhead_addons/_mitm relies on in mitmproxy, h11 and h2. Run this first after an upgrade of any of them."""

import ast
import importlib
import inspect
import re
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import pytest

import playhead_addons

PACKAGE = Path(playhead_addons.__file__).parent
PRIVATE_FILES = sorted((PACKAGE / "_mitm").glob("*.py"))
LIBRARIES = ("mitmproxy", "h11", "h2", "hyperframe")
DOCUMENTED = {f"mitmproxy.{name}" for name in ("connection", "http", "tls", "proxy.context", "proxy.server_hooks")}
ADVICE = "playhead_addons/_mitm relies on this. Adapt it before you raise the cap on mitmproxy in pyproject.toml"

HTTP = "mitmproxy.proxy.layers.http"
# What is called and not overridden.
SIGNATURES = {
    "mitmproxy.master:Master.__init__": "(self, opts, event_loop=None, with_termlog=False)",
    "mitmproxy.certs:CertStore.from_files": "(ca_file, dhparam_file, passphrase=None)",
    "mitmproxy.platform.linux:original_addr": "(csock)",
    "mitmproxy.addons.next_layer:NextLayer._get_client_hello": "(context, data_client)",
    "mitmproxy.proxy.mode_servers:ProxyConnectionHandler.__init__": "(self, master, r, w, options, mode)",
    "mitmproxy.proxy.mode_servers:ProxyConnectionHandler.handle_client": "(self)",
    "mitmproxy.proxy.layer:NextLayer.__init__": "(self, context, ask_on_start=False)",
    "mitmproxy.proxy.layers:TCPLayer.__init__": "(self, context, ignore=False)",
    "mitmproxy.proxy.commands:SendData.__init__": "(self, connection, data)",
    f"{HTTP}:HttpLayer.__init__": "(self, context, mode)",
    f"{HTTP}:HttpLayer.event_to_child": "(self, child, event)",
    f"{HTTP}:HttpStream.__init__": "(self, context, stream_id)",
    f"{HTTP}:HttpStream.check_killed": "(self, emit_error_hook)",
    f"{HTTP}:HttpStream.flow_done": "(self)",
    f"{HTTP}:HttpStream.handle_connect_regular": "(self)",
    f"{HTTP}:Http2Client.__init__": "(self, context)",
    f"{HTTP}:Http2Server.__init__": "(self, context)",
    f"{HTTP}:GetHttpConnection.connection_spec_matches": "(self, connection)",
    f"{HTTP}:SendHttp.__init__": "(self, event, connection)",
    f"{HTTP}:RequestHeaders": "(stream_id, request, end_stream, replay_flow=None)",
    f"{HTTP}:RequestData": "(stream_id, data)",
    f"{HTTP}:RequestTrailers": "(stream_id, trailers)",
    f"{HTTP}:ResponseHeaders": "(stream_id, response, end_stream=False)",
    f"{HTTP}:ResponseData": "(stream_id, data)",
    f"{HTTP}:ResponseTrailers": "(stream_id, trailers)",
    f"{HTTP}:ResponseProtocolError": "(stream_id, message, code)",
    f"{HTTP}._upstream_proxy:HttpUpstreamProxy.make": "(ctx, send_connect)",
}
# Attributes of objects other than `self`, by the class whose source sets them.
ATTRIBUTES = {
    "mitmproxy.master:Master": ["_legacy_log_events", "addons", "options"],
    "mitmproxy.proxy.server:ConnectionIO": ["handler", "reader", "writer"],
    "mitmproxy.proxy.commands:Command": ["blocking"],
    "mitmproxy.proxy.utils:ReceiveBuffer": ["_chunks"],
    "mitmproxy.http:RequestData": ["content", "host", "method", "path", "port"],
    "mitmproxy.http:ResponseData": ["reason"],
    f"{HTTP}._http_h2:BufferedH2Connection": ["_frame_dispatch_table", "decoder", "local_settings", "stream_buffers"],
}
# Attributes of `self` that are only assigned, so that mitmproxy reads them.
ASSIGNED = {
    "mitmproxy.proxy.mode_servers:ProxyConnectionHandler": ["layer", "max_conns"],
    "mitmproxy.addons.tlsconfig:TlsConfig": ["certstore"],
    f"{HTTP}:HttpStream": ["child_layer", "client_state"],
    f"{HTTP}._http1:Http1Connection": ["buf", "state"],
}


def parameters(function):
    """Names, kinds and defaults. Annotations are spelt in many ways, and mypy compares those."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def find(name):
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        return None


def imported_by(path):
    """The dotted name of each thing that the file imports from the libraries, by the name that it gets."""
    names = {}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.asname or alias.name: alias.name for alias in node.names}
    return {local: name for local, name in names.items() if name.partition(".")[0] in LIBRARIES}


source_of = cache(inspect.getsource)


def has_attribute(cls, name):
    """Also one that only its instances have."""
    sources = [source_of(base) for base in cls.__mro__ if base.__module__.partition(".")[0] in LIBRARIES]
    return hasattr(cls, name) or any(re.search(rf"(self\.|\n    ){name}( =|:)", source) for source in sources)


def subclasses():
    for path in PRIVATE_FILES:
        module = importlib.import_module(f"playhead_addons._mitm.{path.stem}")
        for cls in vars(module).values():
            if inspect.isclass(cls) and cls.__module__ == module.__name__ and cls.__base__.__module__ != "typing":
                yield cls


def test_each_name_that_is_imported_or_looked_up_in_a_module_exists():
    """This one reads the source, so it names the cause even when the package no longer imports."""
    used = set()
    for path in PRIVATE_FILES:
        imported = imported_by(path)
        used |= {*imported.values()}
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", dotted := ast.unparse(node)):
                first, _, rest = dotted.partition(".")
                if first in imported and first not in ("connection", "context"):  # Arguments have these names too.
                    used.add(f"{imported[first]}.{rest}")

    assert len(used) > 50
    assert not [f"{name} is gone" for name in sorted(used) if find(name) is None], ADVICE


@pytest.mark.parametrize("name", SIGNATURES)
def test_what_is_called_has_the_same_signature(name):
    assert find(name), f"{name} is gone. {ADVICE}"
    assert parameters(find(name)) == SIGNATURES[name], f"{name} has other parameters. {ADVICE}"


def test_each_override_is_marked_and_has_the_parameters_of_what_it_overrides():
    faults, count = [], 0
    for cls in subclasses():
        for name, method in vars(cls).items():
            if not inspect.isfunction(method) or name in ("__init__", "__repr__", "__replace__"):
                continue
            original, where = getattr(cls.__base__, name, None), f"{cls.__base__.__name__}.{name}"
            if not getattr(method, "__override__", False):
                faults += [f"{cls.__name__}.{name} hides {where}, and has no @override"] if original else []
            elif original is None:
                faults.append(f"{where} is gone, so {cls.__name__}.{name} is never called")
            elif list(inspect.signature(original).parameters) != list(inspect.signature(method).parameters):
                faults.append(f"{where} takes {parameters(original)}, and its override takes {parameters(method)}")
            else:
                count += 1

    assert not faults, ADVICE
    assert count > 20


def test_each_inherited_attribute_that_is_used_exists():
    needed = [(find(owner), name) for owner, names in (*ATTRIBUTES.items(), *ASSIGNED.items()) for name in names]
    for cls in subclasses():
        source = inspect.getsource(cls)
        own = {*re.findall(r"self\.(\w+)(?::.*)? = ", source), *inspect.get_annotations(cls)}
        needed += [(cls, name) for name in {*re.findall(r"\bself\.(\w+)", source)} - own]

    assert not [f"{cls.__name__}.{name} is gone" for cls, name in needed if not has_attribute(cls, name)], ADVICE


def test_each_replaced_class_is_still_looked_up_by_name_where_it_is_made():
    from playhead_addons._mitm.patches import _REPLACEMENTS

    http1, websocket = f"{HTTP}._http1", "mitmproxy.proxy.layers.websocket"
    calls = {
        HTTP: ["Http1Client", "Http1Server", "Http2Client", "Http2Server", "websocket.WebsocketLayer"],
        http1: ["ChunkedReader"],
        websocket: ["WebsocketConnection"],
    }
    patched = {name for _, name, value in _REPLACEMENTS if inspect.isclass(value)}

    assert patched == {name.rpartition(".")[2] for names in calls.values() for name in names}
    for module, names in calls.items():
        source = inspect.getsource(find(module))
        assert not [name for name in names if not re.search(rf"(=|return) {name}\(", source)], ADVICE


@pytest.mark.parametrize("path", sorted(PACKAGE.glob("*.py")), ids=lambda path: path.name)
def test_the_other_files_keep_to_the_documented_api(path):
    private = [name for name in imported_by(path).values() if not {name, name.rpartition(".")[0]} & DOCUMENTED]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr) and ast.unparse(node.value) != "self":
            private.append(ast.unparse(node))

    assert not private, "use these only in playhead_addons/_mitm"
