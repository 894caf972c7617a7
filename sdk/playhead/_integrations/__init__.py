"""The parts of the public adapters.

`inbound` serves `playhead.asgi`, and `langgraph` serves `playhead.langgraph`. `tool_calls` serves the frameworks that
show a tool only when they call it; the adapter for another such framework is one more public module that uses it.

An adapter makes a step of a tool's own function and of nothing around it, so the framework's validation, hooks and
retries still run in a replay. It imports its framework only when it is used. If it does not recognise the framework's
internals, a recording goes on with a warning, and a replay stops before any tool can run for real.
"""
