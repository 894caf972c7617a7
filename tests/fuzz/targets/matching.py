"""What users write to name steps and places, and the search of a text for slots."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from playhead_proxy.match import canonical, clocks
from playhead_proxy.match.cursor import Hit
from playhead_proxy.match.difference import changes, excerpt
from playhead_proxy.match.rules import Selector
from playhead_proxy.match.slots import SlotScanner
from playhead_proxy.redact import Redactor
from tests.fuzz.target import as_text, target
from tests.unit.formats import fixture_samples
from tests.unit.match import scene

_STEPS = fixture_samples.everything().steps
_MOMENT = datetime(2026, 12, 25, 14, 30, 5, tzinfo=ZoneInfo("America/New_York"))
_WINDOW = clocks.Window(_MOMENT.timestamp() - 60, _MOMENT.timestamp() + 60, _MOMENT.tzinfo)
_TEXTS = [
    "Today is Friday, December 25th, 2026 at 2:30:05 PM EST (Eastern Standard Time), or 25/12/26 14:30",
    "Fri Dec 25 14:30:05 UTC 2026; 2026-12-25T14:30:05.123-05:00; log_20261225_143005Z; 1798227005.25; GMT+5:30",
    "id 123e4567-e89b-12d3-a456-426614174000\\ndeadbeef01 in /tmp/tmpab_cd123/x.y, /srv/app/a and 2026年12月25日",
]


@target(["place_order#2", "POST api.example.test/v1*", "kind:llm", "host:[::1]:80", "from:7", "*a*b"], rounds=200)
def selectors(data):
    try:
        selector = Selector.parse(text := as_text(data), numbered=True)
        positions = selector.positions(_STEPS)
    except ValueError:
        return
    assert set(positions) <= set(range(len(_STEPS)))
    if selector.is_name and selector.number is None:
        assert selector.selects(fixture_samples.call(text, {}))


@target(["body.messages[0].content", '$..a[*]["b\\"c"].*', "headers.X-Id", "arguments..[3]"], rounds=200)
def rule_paths(data):
    text = as_text(data)
    assert canonical.parse_path(canonical.format_path(("body", text, len(data)))) == ("body", text, len(data))
    with suppress(ValueError):
        pattern = canonical.parse_path(text)
        assert len(canonical.descend(pattern[1:] or pattern, "a")) <= 2


@target(_TEXTS)
def slots_and_clocks(data):
    scanner = SlotScanner(["/srv/app"], ["/tmp"], [["ab_cd123"]])
    text = scanner.scan(as_text(data), (re.compile(r"at (\d*)"),))
    assert all(a.start <= a.end <= b.start for a, b in pairwise(text.slots))
    for value in text.values:
        clocks.in_the_other_season(clocks.readings(value, _WINDOW))
    other = scanner.scan(as_text(data[::2]))
    for was, now, _ in changes(text, other):
        assert text.text[slice(*was)] != other.text[slice(*now)]
        excerpt(text.text, was)


@target([f"{text}\n{text.replace('5', '6')}" for text in _TEXTS], rounds=25)
def changed_prompts(data):
    """A text is served for itself. With `--exact`, a longer one is not, unless the difference is a secret."""
    old, _, new = as_text(data).partition("\n")
    (same,) = scene.replay(lambda world: scene.chat(old), exact=True)
    assert isinstance(same, Hit)
    scene.replay(lambda world: scene.chat(world.pick(old, new)))
    (changed,) = scene.replay(lambda world: scene.chat(world.pick(old, f"{old} no")), exact=True)
    assert not isinstance(changed, Hit) or _is_secret(old)


def _is_secret(text):
    return Redactor({}).text(f"{text} no") != f"{text} no"
