"""This process's connection to the sidecar's control port.

`link` knows whether there is a sidecar, and whether it records or replays. Events go through the `outbox`, which sends
them in numbered batches from a thread of its own, and `exits` sends what is left however the process ends. A replay's
questions go straight to `control`, which speaks HTTP over plain sockets.

These must always hold:

- A recording never waits for the sidecar, and never fails because of it. Events that are dropped show as a gap.
- A replay fails closed: while the mode is unknown, or the sidecar does not answer, a call is a miss.
- A forked child sends none of its parent's events.
"""
