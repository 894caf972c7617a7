"""Playhead outside the agent: the store, matching, redaction, the launcher and the command line."""
