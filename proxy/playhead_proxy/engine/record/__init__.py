"""Recording: each input becomes a step of some run, and the agent's traffic is neither changed nor made to fail.

    router      chooses the run. `sidecar_router` does that for a sidecar, whose runs come and go.
    recorder    writes the step twice: when it begins, and again with its outcome.
    pipeline    is the thread on which steps are redacted, in order. It states what that order guarantees.

On the way to the store, `value_origins` notes which ids the agent made up.

- The last byte of a reply waits until its step is on disk, for a bounded time (`capture.COMMIT_TIMEOUT_S`).
- What cannot be stored is noted on the run as a gap, and the user is warned. It is never dropped in silence.
"""
