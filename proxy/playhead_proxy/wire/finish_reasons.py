"""Tells from a finish reason whether a model's answer is whole. Case does not count."""

from playhead_proxy.wire.providers import PROVIDERS


def is_abnormal(reason: str) -> bool:
    """A reply with no reason is not abnormal for that: embeddings have none, and some servers give none."""
    return bool(reason) and not any(reason.casefold() in each.normal_endings for each in PROVIDERS)


def is_out_of_tokens(reason: str) -> bool:
    """Tells whether a higher `max_tokens` would have let the model go on."""
    return any(reason.casefold() in each.token_limit_endings for each in PROVIDERS)


def is_pause(reason: str) -> bool:
    """Tells whether the provider expects to be sent the reply back, and then goes on with it."""
    return any(reason.casefold() in each.pause_endings for each in PROVIDERS)
