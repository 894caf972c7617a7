"""`--check`: JMESPath expressions over a replay's report, each of which must be true."""

import json
from collections.abc import Iterator, Sequence

import jmespath

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Json
from playhead_proxy.text import clip


def validate(expressions: Sequence[str], called: str = "--check") -> None:
    for expression in expressions:
        try:
            jmespath.compile(expression)
        except (ValueError, RecursionError) as error:  # JMESPath's own errors are ValueErrors.
            raise PlayheadError(
                f"{called} {expression!r} is not JMESPath: {str(error).splitlines()[0].rstrip(':')}"
            ) from None


def failures(expressions: Sequence[str], report: Json) -> Iterator[str]:
    """Only `true` passes. JMESPath's own idea of truth would let 0 and `[false]` through."""
    data = json.loads(json.dumps(report))
    for expression in expressions:
        try:
            result = jmespath.search(expression, data)
        except (ValueError, TypeError, OverflowError) as error:
            yield f"{expression} could not be evaluated: {clip(str(error), 300)}"
        else:
            if result is not True:
                shown = clip(json.dumps(result, ensure_ascii=False), 300)
                yield f"{expression} is false" if result is False else f"{expression} is {shown}, not true"
