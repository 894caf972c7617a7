"""When a step that is not a run's own may answer for it, and what of such steps leaves the store with the run."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.engine.replay.decisions import Refuse
from playhead_proxy.engine.steps import Block, Stamp, http_step
from playhead_proxy.model import (
    Call,
    Chunk,
    Failure,
    FailureKind,
    Kind,
    Note,
    Outcome,
    Pins,
    Recording,
    Response,
    Run,
    Status,
    Step,
    Value,
)
from playhead_proxy.redact import Redactor
from playhead_proxy.related.prelude import Prelude
from playhead_proxy.remote import objects
from playhead_proxy.remote.bucket import Bucket
from tests.unit.insight.runs import said
from tests.unit.match.scene import call, chat
from tests.unit.related.scene import Replay, cli
from tests.unit.remote.runs import NOON, contents, keep

STORE = ".playhead"
FORM = {"content-type": "application/x-www-form-urlencoded"}
ME, STOCK = call("https://api.test/me").request, call("https://api.test/stock").request
SIGN_IN = call("https://api.test/token", "grant_type=client_credentials", headers=FORM).request


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLAYHEAD_STORE", raising=False)


def step(at, request, reply, *, lasts=0.1, status=200, kind=None):
    headers = (("content-type", "application/json"),)
    response = Redactor({}).response(Response(status, headers, (Chunk(0, json.dumps(reply).encode()),)))
    return replace(http_step(request, NOON + at, Redactor({}), kind=kind), outcome=Outcome(NOON + at + lasts, response))


def inbound(at, lasts, body, reply="ok"):
    return step(at, call("http://shop.test/help", body).request, reply, lasts=lasts, kind=Kind.INBOUND)


def run(name, start, end, steps, pins, outside=(), first_run=None):
    """`outside` are the steps that its process had made outside any run."""
    prelude = Prelude()
    prelude.copy(NOON + (start if first_run is None else first_run))
    for each in outside:
        prelude.add(each)
    carried, note = prelude.copy(NOON + start)
    heading = Run(name, name, NOON + start, Status.COMPLETE, NOON + end, pins=Pins.from_stored(pins))
    return Recording(heading, [*carried, *steps], [note] if carried else [])


def ambient(*steps, **pins):
    return run("ambient", 0, 100, steps, {"sidecar": True, "ambient": True, "partial": True, **pins})


def visit(name, start, end, body, reply="ok", **more):
    pins = {"sidecar": True, "partial": True, "neighbours": ["ambient"]}
    return run(name, start, end, [inbound(start, end - start, body, reply)], pins, **more)


def block(name, start, steps, outside, **more):
    return run(name, start, start + 1, steps, {"prelude": "outer", "process_started": NOON}, outside, **more)


def told(replay, *requests, inside=None):
    replies = (replay.answer(request, inside and Block("1" * 16, inside)) for request in requests)
    return [reply and json.loads(reply.body) for reply in replies]


def everywhere(name):
    """Replays of the run from the store, from a fixture, from a bucket, and after all the others are removed."""
    with Replay(STORE, name) as replay:
        yield replay
    cli("export", name, "-o", "run.playhead")
    with Replay("nowhere", "./run.playhead") as replay:
        yield replay
    cli("push", name, "--remote", remote())
    cli("pull", name, "--remote", remote(), "--store", "laptop")
    with Replay("laptop", name) as replay:
        yield replay
    cli("keep", name)
    cli("gc", "--max-age", "1s")
    with Replay(STORE, name) as replay:
        yield replay


def remote():
    return (Path.cwd() / "bucket").as_uri()


def exported(name, *options):
    forms = ("fixture", "har", "otlp")
    return "".join(cli("export", name, *options, "--format", form, "-o", "-").stdout for form in forms)


def stored(*recordings):
    keep(Path(STORE), *recordings)


def test_a_prelude_with_two_answers_to_one_request_gives_neither():
    outside = [step(2, ME, {"name": "ada"}), step(3, ME, {"name": "yul"})]
    stored(block("ada", 5, [step(5, STOCK, 1)], outside, first_run=1))

    for replay in everywhere("ada"):
        assert told(replay, ME, inside="ada") == [None]
        assert "may be another run's" in replay.said[0]
    assert "yul" not in exported("ada")


def test_the_prelude_keeps_the_steps_that_differ_only_in_a_header_and_an_export_takes_its_own():
    asks = {name: call("https://api.test/me", headers={"x-user": name}).request for name in ("ada", "yul", "cyd")}
    outside = [step(2 + number, ask, f"all about {name}") for number, (name, ask) in enumerate(asks.items())]
    stored(block("job", 9, [step(9, call(body={"for": "ada"}).request, 1)], outside, first_run=1))

    for replay in everywhere("job"):
        assert told(replay, asks["ada"], inside="job") == ["all about ada"]
    assert ["yul" in exported("job"), "cyd" in exported("job")] == [False, False]


def test_an_id_that_the_run_went_on_to_use_chooses_among_the_preludes_answers():
    opening = call("https://api.test/carts", "").request
    outside = [step(2 + number, opening, {"cart": f"c-7100{number}"}) for number in range(3)]
    stored(block("b", 9, [step(9, call("https://api.test/carts/c-71001").request, 1)], outside, first_run=1))

    for replay in everywhere("b"):
        assert told(replay, opening, inside="b") == [{"cart": "c-71001"}]
    assert "c-71002" not in exported("b")


def test_a_sign_in_that_was_renewed_and_a_call_that_was_retried_are_no_rivals():
    def token(number):
        return {"access_token": TOKENS[number], "expires_in": 3600 - number}

    outside = [step(2, SIGN_IN, token(0)), step(3, STOCK, "busy", status=503), step(4, STOCK, 7)]
    stored(block("b", 9, [step(9, ME, 1)], [*outside, step(6, SIGN_IN, token(1))], first_run=1))

    for replay in everywhere("b"):
        signed_in, stock = told(replay, SIGN_IN, STOCK)
        assert (signed_in["expires_in"], stock) == (3599, 7)


def bearing(request, token):
    return replace(request, headers=(*request.headers, ("authorization", f"Bearer {token}")))


TOKENS = ["Zk3q9XbT" * 4, "Tq7Lm2Xv" * 4]


@pytest.mark.parametrize(
    "renewal", ["grant_type=client_credentials", f"grant_type=refresh_token&refresh_token={'Rf5h' * 8}"]
)
def test_a_process_that_signs_in_once_replays_the_steps_of_each_token_that_it_had(renewal):
    again = call("https://api.test/token", renewal, headers=FORM).request
    outside = [
        step(1, SIGN_IN, {"access_token": TOKENS[0], "refresh_token": "Rf5h" * 8}),
        step(2, bearing(STOCK, TOKENS[0]), 7),
    ]
    outside.append(step(3, again, {"access_token": TOKENS[1], "refresh_token": "Gn4w" * 8}))
    stored(block("b", 9, [step(9, bearing(ME, TOKENS[1]), "me")], outside, first_run=2.5))

    for replay in everywhere("b"):
        token = told(replay, SIGN_IN)[0]["access_token"]
        assert [*told(replay, bearing(STOCK, token)), *told(replay, bearing(ME, token), inside="b")] == [7, "me"]


def test_executions_that_each_signed_in_alike_replay_from_an_ambient_run_and_do_not_share_answers():
    steps = []
    for at, token in enumerate(TOKENS):
        steps += [step(10 * at, SIGN_IN, {"access_token": token}), step(10 * at + 1, bearing(ME, token), at)]
        steps.append(step(10 * at + 2, bearing(call(body={"order": at}).request, token), at))
    stored(ambient(*steps))

    with Replay(STORE, "ambient") as replay:
        token = told(replay, SIGN_IN)[0]["access_token"]
        assert told(replay, bearing(ME, token), bearing(call(body={"order": 1}).request, token)) == [None, 1]


def test_an_unknown_token_is_not_taken_for_that_of_the_only_user_in_the_prelude():
    def me(token):
        return call("https://api.test/me", headers={"authorization": f"Bearer {token * 4}"}).request

    stored(block("yul", 9, [step(9, STOCK, 1)], [step(2, me("Zk3q9XbT"), "ada")]))

    for replay in everywhere("yul"):
        assert told(replay, me("Tq7Lm2Xv"), me("Zk3q9XbT"), inside="yul") == [None, "ada"]


def test_a_script_gets_what_it_asked_before_any_block_in_order():
    stored(block("b", 9, [step(9, ME, 1)], [step(1, STOCK, "starting"), step(2, STOCK, "ready")]))

    for replay in everywhere("b"):
        assert told(replay, STOCK, STOCK) == ["starting", "ready"]


def test_a_script_that_is_past_the_block_gets_its_later_answers_and_not_the_prelude_again():
    first, second = step(1, ME, "ada"), step(4, ME, "yul")
    stored(run("outer", 0, 9, [first, second], {}), block("ada", 2, [step(2, STOCK, 1)], [first]))

    with Replay(STORE, "ada") as replay:
        assert [*told(replay, ME), *told(replay, STOCK, inside="ada"), *told(replay, ME)] == ["ada", 1, "yul"]


def test_a_service_starts_with_the_latest_of_what_it_keeps_asking_for_nobody():
    outside = [step(number, STOCK, {"version": number}) for number in range(1, 9)]
    stored(visit("ada", 10, 11, {}, outside=outside, first_run=1.5))

    for replay in everywhere("ada"):
        assert told(replay, STOCK) == [{"version": 8}]


def test_many_users_sign_ins_push_neither_the_start_up_nor_a_last_rival_out_of_the_prelude():
    prelude = Prelude()
    prelude.add(step(0, STOCK, 1))
    prelude.copy(NOON + 1)
    for number in range(300):
        prelude.add(step(2 + number, call("https://api.test/token", f"grant_type=x&user={number}").request, number))
        if number < 9:
            prelude.add(step(2.5 + number, ME, number))
    steps, _ = prelude.copy(NOON + 400)

    names = [each.name for each in steps]
    assert (len(names), names.count("GET api.test/stock"), names.count("GET api.test/me")) == (100, 1, 4)


def test_overlapping_requests_that_asked_the_same_miss_wherever_they_go_and_never_get_the_prelude():
    start_up = step(1, STOCK, "at the start")
    calls = ambient(start_up, step(11, STOCK, "first answer"), step(12, STOCK, "second answer"))
    stored(calls, visit("a", 10, 13, {}, outside=[start_up]), visit("b", 10, 13, {}, outside=[start_up]))

    for replay in everywhere("b"):
        before = told(replay, STOCK)
        replay.send_inbound()
        assert (before, told(replay, STOCK, STOCK)) == (["at the start"], [None, None])
    assert " answer" not in exported("b")
    assert "lacks the replies to 1 request" in cli("export", "b", "-o", "b.playhead").stderr


@pytest.mark.parametrize("name", ["zoe", "customer 88231", "Ada Lovelace of London"])
def test_a_cold_cache_does_not_get_the_only_answer_if_that_went_to_another_request(name):
    calls = ambient(step(11, ME, {"name": name}))
    stored(calls, visit("a", 10, 13, {}, {"hello": name}), visit("b", 10, 13, {}, {"hello": "yul"}))

    with Replay(STORE, "a") as replay:
        replay.send_inbound()
        assert told(replay, ME) == [{"name": name}]
    for replay in everywhere("b"):
        replay.send_inbound()
        assert told(replay, ME) == [None]
    assert name not in exported("b")


def test_a_route_that_is_named_like_another_requests_is_not_taken_for_its_call():
    other = replace(
        visit("a", 10, 13, {}), steps=[step(10, call("http://shop.test/stock").request, 1, kind=Kind.INBOUND)]
    )
    stored(ambient(step(11, STOCK, 5), step(11.5, ME, 6)), other, visit("b", 10, 13, {}))

    for replay in everywhere("b"):
        replay.send_inbound()
        assert told(replay, STOCK) == [5]


def orders(*numbers):
    return [
        step(11 + at / 10, call(f"https://api.test/orders/{number}").request, f"secret of {number}")
        for at, number in enumerate(numbers)
    ]


def test_a_run_takes_its_own_calls_along_and_a_later_one_that_is_tied_to_it():
    mail = step(20, call("https://api.test/mail", {"order": 88231}).request, "sent")
    calls = [*orders(88231, 88232), mail]
    stored(ambient(*calls), visit("a", 10, 13, {"order": 88231}), visit("b", 10, 13, {"order": 88232}))

    for replay in everywhere("a"):
        replay.send_inbound()
        assert told(replay, *(each.input for each in calls)) == ["secret of 88231", None, "sent"]
    assert contents(Path("laptop")).keys() == contents(Path(STORE)).keys() == {"a"}
    assert "88232" not in exported("a") + repr(contents(Path("laptop")))


def test_removing_the_ambient_run_leaves_the_others_whole():
    stored(ambient(*orders(88231, 88232)), visit("a", 10, 13, {"order": 88231}), visit("b", 10, 13, {"order": 88232}))
    cli("rm", "ambient")

    for name, order in (("a", 88231), ("b", 88232)):
        with Replay(STORE, name) as replay:
            replay.send_inbound()
            assert told(replay, orders(order)[0].input) == [f"secret of {order}"]


@pytest.mark.parametrize("has_ambient", [True, False])
def test_a_run_that_was_shipped_without_its_calls_is_completed_by_pull_or_says_what_it_lacks(has_ambient):
    runs = [visit("a", 10, 13, {"order": 88231}), visit("b", 10, 13, {"order": 88232}), ambient(*orders(88231, 88232))]
    for each in runs[: 2 + has_ambient]:
        objects.send(Bucket(remote()), each)

    said_ = cli("pull", "a", "--remote", remote()).stderr

    assert ("has a gap" in said_, "88232" in repr(contents(Path(STORE)))) == (not has_ambient, False)
    with Replay(STORE, "a") as replay:
        replay.send_inbound()
        assert told(replay, orders(88231)[0].input) == ["secret of 88231" if has_ambient else None]


def test_a_traced_run_takes_its_untraced_calls_along():
    pins = {"sidecar": True, "neighbours": ["ambient"]}
    runs = [run(f"t{n}", 10, 13, [step(10, call(body={"order": n}).request, 1)], pins) for n in (88231, 88232)]
    stored(ambient(*orders(88231, 88232)), *runs)

    for replay in everywhere("t88231"):
        assert told(replay, runs[0].steps[0].input, orders(88231)[0].input) == [1, "secret of 88231"]
        assert not replay.replays.report().diverged
    assert "88232" not in exported("t88231")


def test_a_request_takes_along_what_a_worker_outside_any_run_did_for_it():
    blocks = [block(f"b{n}", 10.9, [inbound(10.9, 1, {"order": n})], []) for n in (88231, 88232)]
    stored(run("outer", 0, 99, orders(88231, 88232), {}), *blocks)

    for replay in everywhere("b88231"):
        replay.send_inbound()
        assert told(replay, *(each.input for each in orders(88231, 88232))) == ["secret of 88231", None]
    assert "88232" not in exported("b88231")


def test_a_scripts_blocks_are_kept_together_and_a_copy_of_one_part_says_that_it_is_one():
    blocks = [block(name, at, [step(at, STOCK, at)], []) for at, name in ((2, "a"), (4, "b"))]
    stored(run("outer", 0, 9, [step(1, ME, 1)], {}), *blocks, run("unrelated", 0, 1, [], {}))
    cli("keep", "a")

    assert "sparing 2 runs" in cli("gc", "--max-age", "1s").stderr
    assert contents(Path(STORE)).keys() == {"outer", "a", "b"}
    assert "also recorded 2 blocks" in cli("export", "outer", "-o", "outer.playhead").stderr
    assert "is one block of its command" in cli("export", "a", "-o", "a.playhead").stderr


def test_an_ambient_run_gives_no_execution_an_answer_that_may_be_anothers():
    stored(ambient(step(1, STOCK, 5), step(2, ME, "ada"), step(3, STOCK, 5), step(4, ME, "yul")))

    with Replay(STORE, "ambient") as replay:
        assert told(replay, STOCK, ME) == [5, None]
        assert "steps 2 and 4 asked the same" in replay.said[0]


def test_an_execution_in_an_ambient_run_polls_for_the_job_that_it_was_given():
    def start(name):
        return call("https://api.test/jobs", {"for": name}).request

    poll = call("https://api.test/status?job=job-41207").request
    steps = [step(1, start("ada"), "job-41206"), step(2, start("yul"), "job-41207")]
    stored(ambient(*steps, step(3, poll, "queued"), step(4, poll, "done")))

    with Replay(STORE, "ambient") as replay:
        assert told(replay, start("yul"), poll, poll) == ["job-41207", "queued", "done"]


def test_conversations_that_followed_one_another_in_an_ambient_run_each_get_their_own_answers():
    steps = []
    for at, name in ((1, "ada"), (11, "yul")):
        opening = f"I am {name}."
        steps += [step(at, chat(opening).request, said("Hm.")), step(at + 1, STOCK, at), step(at + 2, STOCK, at + 1)]
        steps.append(step(at + 3, chat(opening, {"role": "assistant", "content": "Hm."}, "So?").request, said("Well.")))
    stored(ambient(*steps))

    with Replay(STORE, "ambient") as replay:
        assert told(replay, steps[4].input, STOCK, STOCK)[1:] == [11, 12]


def test_a_threads_export_has_nothing_of_the_others_in_its_notes_pins_or_labels():
    ids = [f"7d44484{number}-9dc0-41d1-b245-5ffdce74fad{number}" for number in range(3)]
    steps = [step(at, chat(f"Refund order 8823{at}.").request, said(f"No {at}."), lasts=9) for at in range(3)]
    steps += [step(3 + at, call(body={"order": f"8823{at}", "key": ids[at]}).request, at) for at in range(3)]
    whole = run("all", 0, 20, steps, {"command": ["python", "agent.py", "88230", "88231"], "last": {"order": 88232}})
    notes = [Note("made", {"values": ids}), Note("given", {"values": ["88230", "88231"]})]
    stored(Recording(replace(whole.run, labels={"ticket": "88232", "env": "staging"}), steps, notes))

    text = exported("all", "--thread", 2)

    assert [word for word in ("88230", "88232", ids[0], ids[2]) if word in text] == []
    assert all(word in text for word in ("88231", ids[1], "staging", "agent.py"))


def test_a_threads_export_has_the_sign_in_that_gave_it_its_token_however_long_ago():
    def sign_in(name):
        return call("https://api.test/token", f"grant_type=password&username={name}", headers=FORM).request

    steps = [step(at, sign_in(name), {"access_token": TOKENS[at]}) for at, name in enumerate(("zoe", "yul"))]
    for at, token in zip((200, 400), TOKENS, strict=True):
        steps += [step(at, chat(f"Question {at}").request, said("Hm.")), step(at + 1, bearing(ME, token), at)]
    stored(ambient(*steps))

    text = exported("ambient", "--thread", 2)

    assert ("username=yul" in text, "zoe" in text) == (True, False)


def test_a_blocks_export_does_not_name_the_other_blocks_users_in_its_command():
    names, pins = ("zoe", "yul"), {"prelude": "outer", "process_started": NOON}
    pins["command"] = ["python", "tickets.py", "--ticket", *names]
    blocks = [run(f"ticket-{name}", at, at + 1, [step(at, STOCK, 1)], pins) for at, name in enumerate(names)]
    stored(run("outer", 0, 9, [], {}), *blocks)

    text = exported("ticket-zoe")

    assert ("yul" in text, '"--ticket","zoe"' in text.replace(", ", ",")) == (False, True)


PROMPT, ADD = chat("Name a colour.").request, call("https://api.test/additions", {"n": 1}).request


@pytest.mark.parametrize(
    "calls",
    [
        [(STOCK, "queued"), (STOCK, "queued"), (STOCK, "running"), (STOCK, "done"), (ME, 1)],
        [(PROMPT, said("Red.")), (PROMPT, said("Blue."))],
        [(ME, 1), (STOCK, 5), (ADD, "ok"), (STOCK, 6)],
    ],
    ids=["a poll", "one prompt twice", "before and after a change"],
)
def test_a_sidecars_only_client_gets_its_repeats_in_order_and_must_ask_for_them_all(calls):
    stored(ambient(*(step(at, request, reply) for at, (request, reply) in enumerate(calls))))
    requests, replies = zip(*calls, strict=True)

    for replay in everywhere("ambient"):
        assert (*told(replay, *requests), replay.replays.report().diverged) == (*replies, False)
    with Replay(STORE, "ambient") as replay:
        assert None not in told(replay, *requests[: len(calls) // 2])
        assert replay.replays.report().diverged


@pytest.mark.parametrize(
    "steps",
    [
        [step(1, ME, 1, lasts=2), step(2, ME, 2)],
        [step(1, ME, {"name": "ada"}), step(2, ME, {"name": "yul"})],
        [step(1, ME, {"user_id": 1}), step(2, ME, {"user_id": 2})],
        [step(0, STOCK, 5, lasts=9), step(1, ME, 1), step(2, ME, 2)],
        [step(1, ME, 1), step(2, chat("One").request, said("")), step(3, ME, 2), step(4, PROMPT, said(""))],
    ],
    ids=["at once", "other names", "other users", "beside somebody else", "a second execution"],
)
def test_repeats_in_an_ambient_run_miss_on_any_sign_of_a_second_client(steps):
    stored(ambient(*steps))

    with Replay(STORE, "ambient") as replay:
        assert told(replay, ME) == [None]


def test_an_execution_that_asks_once_more_than_it_did_is_not_given_the_answer_that_is_left():
    ada, yul = chat("I am ada.").request, chat("I am yul.").request
    stored(ambient(step(1, ada, said("Hm.")), step(2, ME, "ada"), step(91, yul, said("Hm.")), step(92, ME, "yul")))

    with Replay(STORE, "ambient") as replay:
        assert told(replay, ada, ME, ME)[1:] == ["ada", None]


def test_a_threads_export_has_the_calls_that_all_made_and_not_those_that_each_made_for_its_own_user():
    steps = [step(0, call("https://api.test/v2/settings").request, "for everybody")]
    steps += [step(1 + at, chat(f"Question {word}").request, said("Hm."), lasts=9) for at, word in enumerate("abcd")]
    steps += [step(5, call(f"https://api.test/files/{name}").request, "private") for name in ("tax", "cv", "x", "y")]
    steps += [step(6, call(f"https://api.test/v2/{name}").request, name) for name in ("rates", "news", "help") * 4]
    stored(ambient(*steps))

    export = cli("export", "ambient", "--thread", 1, "-o", "-")

    assert [word in export.stdout for word in ("private", "for everybody", "rates")] == [False, True, True]
    assert "lacks the replies to 4 requests" in export.stderr


@pytest.mark.parametrize(
    "outcome",
    [
        lambda name: Outcome(NOON + 4, Value(None, None, {"changes": [{"value": {"$self": {"user": name}}}]})),
        lambda name: Outcome(NOON + 4, None, Failure(FailureKind.EXCEPTION, f"LookupError: {name} is locked out")),
    ],
    ids=["changed its instance", "raised"],
)
def test_shared_calls_that_returned_nothing_can_still_have_been_told_different_things(outcome):
    calls = [Step(name * 5, Kind.TOOL, "load", NOON + 2, Call({}), outcome(name)) for name in ("ada", "yul")]
    stored(block("b", 9, [step(9, STOCK, 1)], calls, first_run=1))

    for replay in everywhere("b"):
        decision = replay.replays.decide(replace(calls[0], outcome=None), Stamp(Block("1" * 16, "b")))
        assert isinstance(decision, Refuse)


def test_a_later_call_of_a_service_is_not_the_only_answer_if_another_was_given_in_the_requests_time():
    blocks = [block(name, 10, [inbound(10, 1, {}, {"hello": name})], []) for name in ("zoe", "bea")]
    stored(run("outer", 0, 99, [step(10.5, ME, {"name": "zoe"}), step(80, ME, {"name": "yul"})], {}), *blocks)

    with Replay(STORE, "bea") as replay:
        replay.send_inbound()
        assert told(replay, ME) == [None]


def test_the_cuts_beside_an_ambient_run_answer_only_if_they_agree():
    def cut(name, at, user):
        steps = [step(at, ME, {"name": user}), step(at + 1, STOCK, 5)]
        return run(name, at, at + 2, steps, {"sidecar": True, "ambient": True, "partial": True})

    stored(
        cut("before", -9, "ada"), ambient(step(1, ADD, "ok"), neighbours=["before", "after"]), cut("after", 101, "yul")
    )

    with Replay(STORE, "ambient") as replay:
        assert told(replay, ME, STOCK) == [None, 5]
