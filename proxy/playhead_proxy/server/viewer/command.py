"""The command that replays a run, safe to paste into a shell whatever the recording says it was."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from playhead_proxy.model import Run

_DEFAULT_STORE = Path(".playhead")


def replay_command(run: Run, store: Path) -> str:
    """`RUN` and `COMMAND` stand for what cannot be taken from the recording."""
    words = run.pins.command or ()
    agent = words if words and not any("\0" in word for word in words) else ("COMMAND",)
    reference = "RUN" if run.id.startswith("-") else run.id
    where = [] if store == _DEFAULT_STORE else ["--store", str(store)]
    return shell_words(["playhead", "replay", reference, *where, "--", *agent])


def shell_words(words: Iterable[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    # A terminal acts on a pasted control character whatever the quotes, and fish reads a backslash inside them.
    if word.isprintable() and "\\" not in word:
        return shlex.quote(word)
    return "$'" + "".join(map(_escaped, word)) + "'"


def _escaped(character: str) -> str:
    """A quote is never written `\\'`, which would end the string in a shell that has no `$'...'`."""
    if character.isprintable() and character not in "\\'!":
        return character
    is_stray_byte = "\udc80" <= character <= "\udcff"
    data = character.encode(errors="surrogateescape" if is_stray_byte else "surrogatepass")
    return {"\n": r"\n", "\t": r"\t"}.get(character) or "".join(f"\\{byte:03o}" for byte in data)
