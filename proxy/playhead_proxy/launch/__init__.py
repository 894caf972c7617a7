"""Runs an agent as a child process under a session: `playhead record`, `replay` and `doctor`, and an eval's trial.

`record` and `replay` choose the sockets, and start and supervise the process, which in a replay is behind its
fences. `inbound` plays the client of an agent that is a server. `doctor` records once and compares replays. All that
concerns the run itself is the session's.

What must always hold:
- A mistake in the command or in an option is reported before the agent starts, and leaves no empty run behind.
- The agent keeps our standard streams, its exit code is passed on, and each signal reaches it once.
- A run is saved while the event loop still holds the signals, so one more Ctrl-C cannot cut that short.
"""
