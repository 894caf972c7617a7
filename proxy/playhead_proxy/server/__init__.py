"""What listens: the proxy, joined to a recorder or a replayer, and the control port."""
