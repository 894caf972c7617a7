"""The HTTP proxy, built on mitmproxy. It asks a `protocol.Handler` about each request, and obeys the verdict.

`embed.Proxy` accepts a connection on one of the kinds of listener in `listeners`. `addon` reads each request whole,
and asks the handler. A refusal is sent at once. Otherwise the request becomes an exchange (`_mitm.exchange`):
served from what the handler plays, or forwarded through `egress` while an observer watches.

These always hold:

- The proxy fails closed. mitmproxy logs an addon's exception and then forwards the request. So `addon` refuses each
  request before it asks the handler, and `egress` opens no connection that a verdict did not allow.
- A forwarded exchange keeps its bytes, except for Playhead's own headers. An observer cannot change or break it.
- No message is held in memory past the sizes in `limits`.
- Only `_mitm` uses parts of mitmproxy that are outside its documented addon API.
- Nothing here imports another package of Playhead's.
"""
