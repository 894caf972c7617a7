from playhead_proxy.insight.diff import diff
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.match.rules import Rules
from tests.unit.insight.runs import message_of, run_of, said
from tests.unit.match.scene import RECORDED, REPLAYED, call, chat, record


def trade(qty, at, **served):
    def agent(w):
        asked = f"It is {w.now}. Session {w.uuid4()}. Sell $1,000."
        call_id = f"call_{w.letters(20)}"
        decided = said(None, (call_id, "sell", {"qty": qty}), id=w.letters(20), **served)
        filled = {"at": w.now.isoformat(), "qty": qty}
        result = {"role": "tool", "tool_call_id": call_id, "content": f"Filled {qty} at {filled['at']}"}
        return [
            call("https://api.test/price", reply={"price": 190}),
            chat(asked, reply=decided),
            call(body={"qty": qty}, reply=filled),
            chat(asked, message_of(decided), result, reply=said("Done.", id=w.letters(20), **served)),
        ]

    return with_model_pins(record(agent, seed=at.year, at=at))


def outline(found):
    return [(pair.left, pair.right, pair.status.value) for pair in found.pairs]


def test_runs_that_differ_only_in_clocks_and_made_up_ids_agree():
    found = diff(trade(5, RECORDED), trade(5, REPLAYED), Rules())
    assert (found.first, [pair.changes for pair in found.pairs], found.pins) == (None, [()] * 4, ())


def test_the_first_difference_is_the_models_decision_and_a_changed_model_is_listed():
    found = diff(trade(5, RECORDED), trade(1000, REPLAYED, model="m-2027"), Rules())
    (change,) = found.pairs[found.first].changes
    assert (found.first, change.side, change.path) == (1, "output", "tool_calls[0].arguments.qty")
    assert (str(change.left), str(change.right)) == ("5", "1000")
    assert [str(pin) for pin in found.pins] == ["model served m-2026 → m-2027"]
    assert outline(found) == [(1, 1, "same"), (2, 2, "changed"), (3, 3, "changed"), (4, 4, "changed")]


def gets(*paths):
    return run_of(*(call(f"https://api.test/{path}", reply=path) for path in paths))


def test_an_added_and_a_dropped_step_leave_the_others_aligned():
    found = diff(gets("a", "b", "c"), gets("x", "a", "c"), Rules())
    assert outline(found) == [(None, 1, "only-right"), (1, 2, "same"), (2, None, "only-left"), (3, 3, "same")]


def test_an_added_call_does_not_take_the_place_of_one_that_comes_later():
    found = diff(gets("s?q=1", "s?q=2"), gets("s?q=0", "s?q=1", "s?q=2"), Rules())
    assert outline(found) == [(None, 1, "only-right"), (1, 2, "same"), (2, 3, "same")]


def test_an_id_that_an_origin_made_up_does_not_hide_a_later_real_difference():
    def run(id, total):
        return run_of(call(reply={"id": id}), call(f"https://api.test/orders/{id}", reply={"total": total}))

    found = diff(run("3f2b8c1e9d4a", 5), run("c7e19a4052bd", 6), Rules())
    assert [(change.side, change.path) for change in found.pairs[found.first].changes] == [("output", "body.total")]
