"""Which differences a miss may offer a rule for.

One miss cannot show that a value is noise; `playhead doctor` can, by replaying twice. So a miss offers a rule only
for a value that is labelled as a fact about the machine, or for an id of a kind that clients make where no hook could
see it made. An amount, a name or a word of a prompt never gets one.
"""

import re

from playhead_proxy.match.difference import Difference
from playhead_proxy.match.explain import NO_EVIDENCE
from playhead_proxy.match.positions import names_client_id
from playhead_proxy.model import Kind, Request, Step

_LAST_NAME = re.compile(r"([\w-]+)\W*$")
_MACHINE_FIELD = re.compile(r"(?:x-)?(?:p?pid|process[-_]?id|host[-_]?name|build|nonce|uptime|(?:elapsed|latency)\w*)")
_MACHINE_WORDS = re.compile(r"\b(?:you(?: are)? run(?:ning)? on|host ?name|pid|uptime|wall time|elapsed)\W+[\w.-]*$")
_SECONDS = re.compile(r"[\d.]+ ?(?:ms|s|seconds)\b")
_MADE_BY_CLIENTS = re.compile(r"session|trace|span|correlation|nonce|cache|call|tool_use|messageid|event_id|filename")
_TEMPORARY = re.compile(r"tmp[\w.]{8,}")
_HOUSEKEEPING = re.compile(r"\b(?:telemetry|metrics|analytics)\b|^GET (?:pypi\.org|registry\.npmjs\.org)/")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def may_be_noise(difference: Difference, *, is_watched: bool) -> bool:
    """With `is_watched`, the start-up hook would have seen the agent make an id."""
    if difference.why not in ("", NO_EVIDENCE):
        return False
    old, new = difference.recorded, difference.actual
    path, before = difference.path.lower(), new.before.lower()
    field, word = (found[1] if (found := _LAST_NAME.search(text)) else "" for text in (path, before))
    if _MACHINE_FIELD.fullmatch(field) or _MACHINE_WORDS.search(before):
        return True
    if word == "took" and _SECONDS.match(new.changed + new.after):
        return True
    if is_watched or difference.why != NO_EVIDENCE:
        return False
    is_temporary = all(_TEMPORARY.match(each.changed) for each in (old, new))
    is_named = names_client_id(field) or names_client_id(word)
    holder = "".join(re.findall(r"[a-z_-]+", path)[-2:]) if field == "id" else field
    return is_temporary or is_named or bool(_MADE_BY_CLIENTS.search(f"{holder} {word}"))


def may_be_ignored(step: Step) -> bool:
    """Whether a request that was never recorded is named like telemetry, or like a check for a new release."""
    return step.kind is Kind.HTTP and bool(_HOUSEKEEPING.search(step.name))


def may_be_an_alias(recorded: Step, now: Step) -> bool:
    """A service that now runs on this machine is the same service. Another remote host may not be."""
    return any(isinstance(step.input, Request) and step.input.host in _LOOPBACK for step in (recorded, now))
