"""Whether a recorded step can be sent again, and what a check sees of the reply."""

from collections.abc import Iterable, Iterator

from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.views import meaning_view
from playhead_proxy.model import Json, Kind, Recording, Request, Step
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.text import clip, count
from playhead_proxy.wire.dialects import decode, hosted
from playhead_proxy.wire.meaning import ModelCall


def resendable(recording: Recording, number: int, *, hosted_tools: bool, how_to_allow: str) -> tuple[Step, Request]:
    """`number` counts from 1. Raises `PlayheadError` unless that step is a model call that is safe to repeat."""
    steps = recording.steps
    step = steps[number - 1] if 1 <= number <= len(steps) else None
    if step is None or not isinstance(decode(step), ModelCall):
        problem = (
            f"step {number}, {clip(step.name, 100)}, is not a model call over HTTP"
            if step
            else f"there is no step {number}"
        )
        calls = [
            str(at) for at, each in enumerate(steps, 1) if each.kind is Kind.LLM and isinstance(each.input, Request)
        ]
        others = f"these steps: {clip(', '.join(calls), 200)}" if calls else f"none of its {count(len(steps), 'step')}"
        raise PlayheadError(f"{problem}. The run's model calls are {others}")
    assert isinstance(step.input, Request)
    earlier = (steps[at] for at in range(number - 1))
    check_resendable(step, number, earlier, hosted_tools=hosted_tools, how_to_allow=how_to_allow)
    if not step.input.body:
        raise PlayheadError(f"step {number} was recorded without its request's body")
    return step, step.input


def check_resendable(
    step: Step, number: int, earlier: Iterable[Step] = (), *, hosted_tools: bool, how_to_allow: str
) -> bool:
    """Whether a replay sends the call only if it is named. Raises `PlayheadError` for hosted tools not allowed.

    A call in a stored conversation passes here, since a variant may still take it out of that conversation.
    """
    if isinstance(step.input, Request) and step.input.method != "POST":
        raise PlayheadError(f"step {number} is a model call over a WebSocket, which cannot be resent")
    tools = hosted.hosted_tools(step, earlier)
    if tools and not hosted_tools:
        raise PlayheadError(
            f"step {number} has tools that the provider would run for real: {clip(', '.join(tools), 200)}. "
            f"If that is harmless, {how_to_allow}"
        )
    return bool(tools or (isinstance(step.input, Request) and hosted.stored_conversation(step.input)))


def cautions(request: Request) -> Iterator[str]:
    """What makes repeats of this request tell less than they seem to."""
    if PLACEHOLDER.encode() in request.body:
        yield "its prompt had a secret, so the model is shown a placeholder that it did not see then"
    call = decode(Step("", Kind.LLM, "", 0, request))
    if isinstance(call, ModelCall) and call.prompt.settings.get("seed") is not None:
        yield "it sets a seed, so its repeats may be copies of one another, and not independent"


def reply_view(step: Step) -> Json:
    """As `llm` in `playhead show --json`."""
    return meaning_view(step).get("llm")
