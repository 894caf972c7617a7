"""`playhead mcp`: stands between an MCP client and a server that speaks over stdio.

`parent_run` finds the run that the client is in; outside one, the shim simply becomes the server. `shim` reads the
client's lines. `calls` makes a step of each request, in the SDK's protocol, and `identity` says whose server it is for.

These always hold:

- While recording, the lines of both sides pass unchanged.
- In a replay the server is not started unless a call runs live, so the mode is never guessed.
- Playhead has a step before the client has its answer, since the client may then kill the shim.
"""
