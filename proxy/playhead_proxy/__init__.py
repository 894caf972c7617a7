"""Playhead outside the agent: the store, matching, redaction, the launcher and the command line.

docs/internals/architecture.md follows one request through these packages. Each imports only from the layers below it,
which are listed in pyproject.toml. `model` is at the bottom, and has the types that all of them share.
"""
