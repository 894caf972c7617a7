"""`playhead serve`: the proxy on its own, for agents that something else starts.

`service` opens the ports, answers the probes and the control API, and drains on a signal. `recording` gives it one
`RecordSession` for its whole life, whose runs begin with a request and end when they fall idle. `replaying` gives it a
`ReplaySession` for each execution of the agent. A sidecar sees only traffic: it has no journal, and no fences.

What must always hold:
- Unless it is strict, a recording sidecar keeps traffic flowing, whatever becomes of its store or its bucket.
- A run is removed for its age or size only once it has been shipped, and no other run needs it.
- A port that other machines can reach needs the token. The ingress is the exception, as it leads only to the agent.
"""
