"""The engine turns what an agent does into steps. It stores them (`record`), or answers them from a run (`replay`).

It opens no socket and does not know mitmproxy. `server.handlers` brings it each input and carries out its answer, so
all that it decides can be tested by calling it. Use it from one event loop: only `record.pipeline` has a thread.

An input is an HTTP request or an event of the SDK. Both become a redacted `Step`, by the same functions in recording
and in replay, which is what makes the two comparable:

    a request   steps.unstamped -> steps.http_step       its reply   capture.Capture -> steps.http_outcome
    a call      sdk_protocol.parse -> sdk_steps.sdk_step   its end     sdk_steps.sdk_outcome

From there on they take one way. So a new kind of step that the SDK sends is one new member of `Kind`. It is then
stored, matched, served and selected as a tool is, and it runs for real in replay only if the user names it.

Nothing that has not been redacted reaches the store, the matcher, a report or the log.
"""
