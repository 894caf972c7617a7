"""The parts of the public adapters for agent frameworks.

`langgraph_steps` and `langgraph_persistence` serve `playhead.langgraph`. `tool_calls` serves the frameworks that show a
tool only when they call it; the adapter for another such framework is one more public module that uses it.

An adapter makes a step of a tool's own function and of nothing around it, so the framework's validation, hooks and
retries still run in a replay. It imports its framework by name, only when it is used, so the framework's types are
`Any`. If `tool_calls` does not recognise the framework's internals, a recording goes on with a warning, and a replay
stops before any tool can run for real.
"""
