"""Tells a model call from other HTTP by its path, whatever the host."""

import re

from playhead_proxy.model import Request

_MODEL_PATH = re.compile(
    r"(?:/completions|/responses|/embeddings|/v1/messages|/api/(?:chat|generate|embed)|/v[12]/(?:chat|generate|embed)"
    r"|:(?:\w*[gG]enerateContent|\w*[eE]mbedContents?|\w*[rR]awPredict)|/model/.+/(?:converse|invoke)[a-z-]*)/?$"
)
_PROMPT = re.compile(rb'"(?:messages?|input|inputText|contents?|prompt|requests|texts)"\s*:')


def is_model_call(request: Request) -> bool:
    return request.method == "POST" and bool(_MODEL_PATH.search(request.path[-2000:]) and _PROMPT.search(request.body))
