"""Everything that touches mitmproxy. It hands exchanges to a `protocol.Handler` and obeys the verdict."""
