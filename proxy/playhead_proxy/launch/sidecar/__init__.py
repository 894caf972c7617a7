"""`playhead serve`: the proxy on its own, for processes that something else starts."""
