"""Shared steps among hundreds of executions: an export stays private, and a replay's work stays linear."""

import re
from dataclasses import replace
from itertools import chain

import pytest

from playhead_proxy.match.cursor import Cursor
from playhead_proxy.related import values
from tests.unit.insight.runs import said
from tests.unit.match.scene import chat
from tests.unit.related.scene import Replay, cli
from tests.unit.related.test_shared_steps import STOCK, STORE, ambient, orders, step, stored, told, visit
from tests.unit.related.test_shared_steps import elsewhere as elsewhere


def test_on_a_busy_service_an_export_has_no_call_of_the_requests_that_are_far_from_it():
    numbers = range(70000, 70230)
    visits = [visit(f"v{n}", 10.95 + at / 10, 11.3 + at / 10, {"order": n}) for at, n in enumerate(numbers)]
    stored(ambient(*orders(*numbers)), *visits, visit("long", 10, 40, {"order": 5}))

    for name, own in (("v70002", ["70002"]), ("v70225", ["70225"]), ("long", [])):
        assert re.findall(r"secret of (\d+)", cli("export", name, "-o", "-").stdout) == own


@pytest.mark.parametrize("apart", [0.5, 500], ids=["busy", "quiet"])
def test_replaying_twice_the_conversations_of_an_ambient_run_is_twice_the_work(monkeypatch, apart):
    work = []
    for owner, name in ((values, "sent"), (values, "told"), (Cursor, "_try")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real: work.append(1) or real(*given))

    def work_for(number):
        talks = []
        for at in range(number):
            opening, start = f"I am customer {70000 + at}.", at * apart
            closing = chat(opening, {"role": "assistant", "content": "Hm."}, "So?").request
            talks.append([step(start, chat(opening).request, said("Hm.")), step(start + 0.1, STOCK, at)])
            talks[-1].append(step(start + 0.2, closing, said("Well.")))
        stored(replace(whole := ambient(*chain(*talks)), run=replace(whole.run, id=f"of{number}")))
        work.clear()
        with Replay(STORE, f"of{number}") as replay:
            heard = [told(replay, *(each.input for each in talk))[1] for talk in reversed(talks)]
        assert heard == list(reversed(range(number)))
        return len(work)

    assert work_for(40) < 2.3 * work_for(20)
