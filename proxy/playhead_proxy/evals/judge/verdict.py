"""Reads a judge's reply. It is lenient about the format, and strict about whose verdict it is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from playhead_proxy.evals.judge.prompt import BLANK, Material
from playhead_proxy.text import clip

_LONGEST_REPLY = 100_000
_MOST_VERDICTS = 100
_WORDS = {"pass": True, "passed": True, "fail": False, "failed": False}
_THOUGHT_OPENS = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_THOUGHT_CLOSES = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_OBJECT = re.compile(r'\{\s*"')
_LINE = re.compile(r"^[ *#_-]{0,9}(?:final )?verdict[ *_]{0,9}:[ *_`\"]{0,9}(\w+)[ *_`\".\r]{0,9}$", re.I | re.M)
_FENCE_OR_SPACE = re.compile(r"```(?:json)?|\s", re.IGNORECASE)
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|[nrt])|&lt;|&#91;")
# Pairs, because a dict would keep only the last of two verdicts.
_DECODER = json.JSONDecoder(object_pairs_hook=list, strict=False)


@dataclass(frozen=True, slots=True)
class Vote:
    passed: bool | None
    """This is None if there is no verdict to be trusted, and then `reason` says why."""
    reason: str


@dataclass(frozen=True, slots=True)
class _Found:
    word: str
    reason: str
    source: str


def read_vote(reply: str, material: Material, rubric: str = "") -> Vote:
    """A verdict that may have been copied from `material`, or from a sample in `rubric`, does not count."""
    if len(reply) > _LONGEST_REPLY:
        return Vote(None, f"the judge's reply is longer than {_LONGEST_REPLY:,} characters")
    text = _without_thoughts(reply.strip())
    judged = f"{material.context}\n{material.behaviour}"
    letters = _letters(f"{rubric}\n{judged}")
    word = text.strip("*_`\"'.! \n").casefold()
    stated = (each for each in _verdicts(text) if each.word != BLANK)
    found = [_Found(word, "", text)] if word in _WORDS else list(islice(stated, _MOST_VERDICTS + 1))
    if len(found) > _MOST_VERDICTS:  # Each is compared with the whole material.
        return Vote(None, f"the judge's reply has more than {_MOST_VERDICTS} verdicts")

    def is_own(each: _Found) -> bool:
        if word in _WORDS:
            return not re.search(rf"\b{word}\b", judged, re.IGNORECASE)
        if each.word not in _WORDS or f"verdict{each.word}" not in letters:
            return True
        # The material offers this very verdict. A pass amid prose may be that one, retold.
        stands_alone = not _FENCE_OR_SPACE.sub("", text.replace(each.source, ""))
        is_copy = _letters(each.source) in letters or _letters(each.reason) in letters
        return not is_copy and (stands_alone or not _WORDS[each.word])

    own = list(filter(is_own, found))
    verdicts = {_WORDS.get(each.word) for each in own}
    if verdicts in ({True}, {False}):
        return Vote(verdicts.pop(), clip(own[-1].reason or text.replace(own[-1].source, "").strip(), 500))
    if found and not own:
        problem = "only repeats a verdict from the judged text"
    else:
        problem = "has verdicts that differ" if verdicts >= {True, False} else "is not a plain pass or fail"
    return Vote(None, f"the judge's reply {problem}: {clip(text or reply, 200)!r}")


def _without_thoughts(reply: str) -> str:
    """Some chat templates open the block themselves, so the reply has only its end."""
    if reply.startswith(("{", "```")):
        return reply
    if end := _THOUGHT_CLOSES.search(reply):
        return reply[end.end() :].strip()
    return "" if _THOUGHT_OPENS.match(reply) else reply


def _verdicts(text: str) -> Iterator[_Found]:
    """Yields the verdicts from outermost objects, and from lines like `Verdict: pass` between them."""
    at = prose = 0
    while start := _OBJECT.search(text, at):
        try:
            pairs, at = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            # Its end is unknown. It may hold the judge's real verdict, and what can be read inside it is a quotation.
            if "verdict" in text[start.start() :].casefold():
                yield _Found("?", "", "")
                return
            break
        yield from (_Found(line[1].casefold(), "", line[0]) for line in _LINE.finditer(text, prose, start.start()))
        prose = at
        reason = " ".join(str(value) for name, value in pairs if name.casefold().startswith(("reason", "expla")))
        for name, value in pairs:
            if name.casefold() == "verdict":
                yield _Found(str(value).strip(" .").casefold(), reason, text[start.start() : at])
    yield from (_Found(line[1].casefold(), "", line[0]) for line in _LINE.finditer(text, prose))


def _letters(text: str) -> str:
    """Returns what is left of a quotation whatever its spacing, case, quotes and escapes."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    return re.sub(r"[\W_]+", "", plain.casefold())
