"""Recording and replaying, with no sockets: one path for the steps of the proxy and of the SDK."""
