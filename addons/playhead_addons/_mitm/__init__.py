"""All use of mitmproxy's private parts, which is why pyproject.toml caps its version.

mitmproxy's addon API cannot serve a reply that streams, stalls or is cut. It holds messages of any size, and it alters
some exchanges that it passes on. So this package subclasses its internals:

- `master` assembles the three built-in addons that are needed, and chooses the layer that reads each connection.
- `connection` drives one client's connection, and applies backpressure.
- `streams` carries one request and its reply, and `exchange` is what watches or serves that reply.
- `patches` replaces the classes that mitmproxy instantiates by name.

Every override has `@override`. tests/unit/addons/test_mitmproxy_contract.py checks each name and signature that this
package relies on, so run it first after an upgrade.

mitmproxy's global state differs only inside `patches.applied`, since the process may be a user's pytest.
"""
