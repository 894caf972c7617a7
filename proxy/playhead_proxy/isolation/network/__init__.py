"""Runs an agent in a Linux network namespace that has only loopback, and sees where it tried to go.

A socket belongs for good to the namespace in which it was opened. So the helper opens sockets inside, and `namespace`
does everything else from outside, through them. `loopback` sets up the interface and relays the allowed ports, `dns`
answers look-ups, `unix_sockets` hides the machine's sockets, and `attempts` works out what was blocked.

A recording has no namespace. There `direct_connections` notices what a replay would block.
"""
