"""The exit codes that `record` and `replay` use in place of the agent's own."""

DIVERGED = 123
FAILED = 125
