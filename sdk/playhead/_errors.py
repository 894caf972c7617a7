"""The exceptions that the SDK raises in a replay, and the warnings that it logs where it must not raise."""

_WARNINGS_KEPT = 1000
_warned: set[str] = set()


class ReplayMiss(Exception):
    """The run being replayed has no answer for this call. Its body has not run."""

    __module__ = "playhead"


class ReplayEnded(BaseException):
    """The replay has passed its `until` step. It is no Exception, so that the agent's error handling lets it by."""

    __module__ = "playhead"


def warn_once(topic: str, message: str) -> None:
    """Warns through logging, because a filter can turn what the warnings module says into an exception."""
    if topic not in _warned and len(_warned) < _WARNINGS_KEPT:
        _warned.add(topic)
        import logging

        logging.getLogger("playhead").warning("playhead: %s", message)
