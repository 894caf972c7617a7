"""Failures that are the user's to act on. The command line prints them as one line, with no traceback."""


class PlayheadError(Exception):
    """Says what happened, where, and what to do next."""
