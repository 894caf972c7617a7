"""Reports the values that the agent makes up, as evidence that a changed id in a request is no real change."""

from __future__ import annotations

from playhead._hook import addresses, imports, journal, redirects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@imports.once
def install() -> None:
    imports.after("uuid", lambda uuid: _watch(uuid, "uuid1", "uuid4", "uuid6", "uuid7"))
    imports.after("secrets", lambda secrets: _watch(secrets, "token_hex", "token_urlsafe"))
    imports.after("tempfile", lambda tempfile: _watch(tempfile._RandomNameSequence, "__next__"))


def _watch(owner: object, *names: str) -> None:
    for name in names:
        if hasattr(getattr(owner, name, None), "__code__"):
            redirects.redirect(getattr(owner, name), _reporting)
        elif hasattr(owner, name):
            imports.wrap(owner, name, _reporting(getattr(owner, name)))


def _reporting(generate: Any) -> Any:
    def report(*arguments: object, **options: object) -> object:
        value = generate(*arguments, **options)
        if not addresses.is_exempt():
            journal.write("made", str(value))
        return value

    return report
