"""Which headers count against another recorder's file, which may have left some out."""

from collections.abc import Iterator
from dataclasses import replace

from playhead_proxy.model import Request, Step

# Clients send these unasked, and an import supplies a Content-Type. Each counts only against a step that has it.
_USUAL = frozenset({"accept", "content-type"})
# These choose the answer and hold no secret, so a recorder that keeps any header keeps them.
_NEVER_LEFT_OUT = "if-match if-modified-since if-none-match if-range if-unmodified-since prefer range".split()  # noqa: SIM905


class KeptHeaders:
    """A recorder leaves a header out of all its steps or of none. So one that any step has counts in every step."""

    def __init__(self) -> None:
        self._everywhere: set[str] = set()
        self._usual: set[frozenset[str]] = set()

    def learn(self, request: Request) -> None:
        names = frozenset(name.lower() for name, _ in request.headers)
        self._usual.add(names & _USUAL)
        if others := names - _USUAL:
            self._everywhere.update(others, _NEVER_LEFT_OUT)

    def spellings(self, step: Step) -> Iterator[Step]:
        """Each way in which that recorder may have kept the step, fullest first. For a run of ours, as it is."""
        if not self._usual or not isinstance(request := step.input, Request):
            yield step
            return
        for usual in sorted(self._usual, key=lambda names: (-len(names), sorted(names))):
            kept = usual | self._everywhere
            headers = tuple(pair for pair in request.headers if pair[0].lower() in kept)
            yield replace(step, input=replace(request, headers=headers))
