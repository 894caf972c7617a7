"""The quick ways to a text's slots give what the plain ways do."""

import re
from random import Random

from playhead_proxy.match import clocks, slots
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shaper
from playhead_proxy.match.slots import Slot, SlotKind, SlotScanner
from playhead_proxy.model import Call, Kind, Step

PIECES = [*" ,./-:T%İé😀\ud800xZ", "\\n", "%20", "%2F", "today is ", " of ", "th", "PM", "年", "1", "25", "12", "2026"]
PIECES += [
    "14:30",
    "2026-12-25",
    "1800000000.5",
    "deadbeef",
    "ABCDEF",
    "5f0c2a9e-1234-4abc-8def-0123456789ab",
    "9" * 70,
]
PIECES += [
    "/tmp",
    "/tmp/",
    "/app",
    "/app/12/25/2026",
    "tmpab12cd34",
    "tmp.Ab12Cd34Ef",
    "/pytest-12",
    "Friday",
    "DECEMBER",
]
PIECES += [f"{name.title()} " for name in clocks.FIRST_LETTERS]


def by_one_pattern(pattern, text, position, end):
    while found := pattern.search(text, position, end):
        yield Slot(*found.span(1), SlotKind.FOLDER) if found[1] else Slot(*found.span(), SlotKind.VALUE)
        is_temp = found[1] == "/tmp" and found[2]
        if is_temp:
            yield Slot(*found.span(2), SlotKind.TEMP)
        position = found.end(1) if found[1] and not is_temp else found.end()


def test_following_leads_finds_what_one_pattern_for_every_slot_does():
    scanner = SlotScanner(["/app", "/app/12"], ["/tmp"])
    pattern = re.compile(f"{scanner._folder.pattern}|{slots._VALUE}", re.ASCII)
    for seed in range(3000):
        random = Random(seed)
        text = "".join(random.choices(PIECES, k=random.randint(1, 25)))
        span = sorted(random.choices(range(len(text) + 1), k=2)) if seed % 3 == 0 else (0, len(text))
        assert list(scanner._by_look(text, *span)) == list(by_one_pattern(pattern, text, *span)), seed


def test_the_spots_that_differ_are_those_that_a_look_at_every_spot_finds():
    shaper = Shaper(Rules(), SlotScanner([], ["/tmp"]))
    for seed in range(100):
        random = Random(seed)
        texts = [" ".join(random.choices(PIECES, k=random.randint(0, 8))) for _ in range(6)]
        shape = shaper.of_step(Step("", Kind.TOOL, "f", 0, Call({"texts": texts})))
        others = [random.choice([value, value, "other"]) for value in shape.values]
        every = zip(shape.spots(), others, shape.values, strict=True)
        assert list(shape.unlike(others)) == [each for each in every if each[1] != each[2]], seed
