"""A session is one recording or one replay, from the first thing that it knows to the run that it saves.

The command line, doctor, evals, pytest and the sidecar all use `record.RecordSession` and `replay.ReplaySession`. A
caller decides only how the agent starts and where the sockets are:

    with agent_env.prepared(authority, command) as agent:       # A sidecar has no agent, and passes None.
        session = ReplaySession(recording, options.resolve(chosen, rules), agent)
        async with proxying(session.handler, listener, control, agent.authority):
            ...                                                 # Run it with session.environment(listener, control).
        report, view = session.report(isolation)

The session builds the redactor (`redaction`), gathers or restores what the run depended on (`pins`, `boundaries`),
listens to the journal of the start-up hooks (`agent_env`), and tells the user what happened (`messages`).

What must always hold:
- The redactor knows the environment, `.env` and the command before anything of the run is stored or compared.
- The journal is read before each input is handled, so an id that the agent made is known before the request with it.
- A run may be a stranger's. Its pins are checked before they become variables, and its command is never run.
- A session is not thread-safe. While the proxy runs, only the proxy's event loop may use it.

This file imports nothing, because every command loads it.
"""

DIVERGED = 123
FAILED = 125
"""The exit codes that `record` and `replay` use in place of the agent's own."""
