"""Tells a model call from other HTTP."""

from playhead_proxy.model import Kind, Request
from playhead_proxy.wire.dialects import kind_of


def is_model_call(request: Request) -> bool:
    return kind_of(request) is Kind.LLM
