import json
from dataclasses import replace

from playhead_proxy.model import Kind, Note, Pins, Recording, Status
from playhead_proxy.store import Store, Writer
from tests.unit.server.viewer import samples


def ids(answer):
    return [run["id"] for run in answer["runs"]]


def test_a_store_that_does_not_exist_is_empty_until_someone_records(playhead, viewer):
    assert viewer.ask("runs")["total"] == 0
    assert not playhead.store.exists()
    samples.put(playhead.store, samples.run("a"))
    assert ids(viewer.ask("runs")) == ["a"]


def test_runs_come_in_pages_newest_first_and_a_new_one_shows_at_once(playhead, viewer):
    samples.put_all(playhead.store, (Recording(samples.run(f"r{n}", after=n), []) for n in range(250)))
    assert ids(viewer.ask("runs", offset=200, limit=2)) == ["r49", "r48"]
    samples.put(playhead.store, samples.run("new", after=999))
    answer = viewer.ask("runs", limit=500)
    assert ids(answer) == ["new", *(f"r{n}" for n in reversed(range(250)))]
    assert answer["total"] == 251


def test_every_word_of_a_query_must_be_in_a_name_an_id_or_a_label(playhead, viewer):
    samples.put(playhead.store, samples.run("aaa111", "Refund", labels={"env": "prod"}))
    samples.put(playhead.store, samples.run("bbb222", "refund", after=1, labels={"env": "test"}))
    assert ids(viewer.ask("runs", q="REFUND")) == ["bbb222", "aaa111"]
    assert ids(viewer.ask("runs", q="refund env=prod")) == ["aaa111"]
    assert ids(viewer.ask("runs", q="b22")) == ["bbb222"]


def test_the_search_inside_runs_goes_on_from_where_it_stopped_and_skips_what_is_listed(playhead, viewer):
    steps = [samples.http(1, "/"), samples.http(2, "/", reply=json.dumps("un café noir").encode())]
    samples.put_all(playhead.store, (Recording(samples.run(f"r{n}", after=n), steps) for n in range(130)))
    samples.put(playhead.store, samples.run("named", "café"), steps)
    found, offset = [], 0
    while offset is not None:
        answer = viewer.ask("search", q="café", offset=offset)
        found, offset = found + answer["runs"], answer["next"]
    assert [run["id"] for run in found] == [f"r{n}" for n in reversed(range(130))]
    assert found[0]["found"]["index"] == 2 and "un café noir" in found[0]["found"]["excerpt"]


def test_the_waterfall_has_decisions_tokens_nesting_errors_and_notes(playhead, viewer):
    samples.put(playhead.store, samples.run("a"), samples.trade(), [Note("gap", {"cause": "the disk was full"})])
    answer = viewer.ask("run", run="trade")
    rows = answer["rows"]
    assert rows[0]["summary"] == 'place_order(symbol="ACME", quantity=1000)'
    assert (rows[0]["usage"], rows[0]["duration"]) == ({"input_tokens": 11, "output_tokens": 4}, 0.5)
    assert [row["parent"] for row in rows] == [None, None, 2, None, None]
    assert [row["index"] for row in rows if row["is_error"]] == [4]
    assert answer["run"]["notes"] == [{"kind": "gap", "data": {"cause": "the disk was full"}}]


def test_an_mcp_call_is_named_in_the_waterfall_by_its_tool(playhead, viewer):
    asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "lookup", "arguments": {"q": "x"}}}
    reply = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "no such"}], "isError": True}}
    step = samples.http(1, "/mcp", json.dumps(asked).encode(), json.dumps(reply).encode())
    samples.put(playhead.store, samples.run("a"), [replace(step, kind=Kind.TOOL)])
    [row] = viewer.ask("run", run="a")["rows"]
    assert (row["title"], row["summary"], row["is_error"]) == ("mcp lookup", "no such", True)


def test_a_step_has_its_whole_prompt_and_the_conversation_only_what_is_new(playhead, viewer):
    samples.put(playhead.store, samples.run("a"), samples.trade())
    whole_prompt = viewer.ask("step", run="a", step=5)["model"]["prompt"]
    [passage] = viewer.ask("conversation", run="a", offset=4)["steps"]
    assert [turn["role"] for turn in whole_prompt["messages"]] == ["user", "assistant", "tool"]
    assert [turn["role"] for turn in passage["model"]["prompt"]["messages"]] == ["tool"]
    assert (passage["extends"], passage["model"]["answer"]["text"]) == (1, "It is sold.")


def test_a_step_that_is_stored_late_or_ends_late_takes_its_place(playhead, viewer):
    first, order, _, _, last = samples.trade()
    with Store.open(playhead.store, create=True) as store, Writer(store) as writer:
        writer.put_run(samples.run("a", status=Status.RECORDING, ended=None))
        writer.put_step("a", first)
        writer.put_step("a", replace(last, outcome=None)).result()
        revision = viewer.ask("run", run="a")["revision"]
        assert viewer.ask("conversation", run="a")["steps"][1]["model"]["answer"]["text"] == ""
        writer.put_step("a", order)
        writer.put_step("a", last).result()
        rows = viewer.ask("run", run="a", since=revision)["rows"]
        assert [row["kind"] for row in rows] == ["llm", "tool", "llm"]
        passage = viewer.ask("conversation", run="a")["steps"][2]
        assert (passage["extends"], passage["model"]["answer"]["text"]) == (1, "It is sold.")


def test_a_huge_body_comes_in_windows_that_add_up_and_split_no_character(playhead, viewer):
    text = "a" + "€" * 300_000
    samples.put(playhead.store, samples.run("a"), [samples.http(1, "/", reply=text.encode())])
    windows = [viewer.ask("exchange", run="a", step=1)["response"]["body"]]
    while offset := windows[-1]["next"]:
        windows.append(viewer.ask("body", run="a", step=1, part="response", offset=offset))
    assert len(windows) > 2
    assert "".join(window["text"] for window in windows) == text
    assert viewer.ask("step", run="a", step=1)["received"].endswith("the raw step has the rest]")


def test_binary_data_is_shown_in_hex_and_a_websocket_as_its_messages(playhead, viewer):
    steps = [samples.http(1, "/", reply=b"\x89PNG\0"), samples.websocket(2, [b"ping", b"pong"])]
    samples.put(playhead.store, samples.run("a"), steps)
    assert viewer.ask("exchange", run="a", step=1)["response"]["body"]["text"].split() == [
        *("00000000", "8950", "4e47", "00", ".PNG.")
    ]
    pieces = viewer.ask("pieces", run="a", step=2)["pieces"]
    assert [(piece["from"], piece["body"]["text"]) for piece in pieces] == [("client", "ping"), ("server", "pong")]
    assert viewer.ask("exchange", run="a", step=2)["response"]["close"]["code"] == 1000


def test_a_diff_leads_with_the_first_difference_and_folds_what_agrees(playhead, viewer):
    same = [samples.http(-2, "/a"), samples.http(-1, "/b")]
    samples.put(playhead.store, samples.run("good", pins=Pins(python="3.12")), [*same, *samples.trade(5)])
    samples.put(playhead.store, samples.run("bad", pins=Pins(python="3.13")), [*same, *samples.trade(1000)])
    diff = viewer.ask("diff", left="good", right="bad")
    change = diff["first"]["changes"][0]
    assert (diff["first"]["left"], change["left"]["changed"], change["right"]["changed"]) == (3, "5", "1000")
    assert diff["pins"] == [{"name": "python", "old": "3.12", "new": "3.13"}]
    assert (diff["entries"][0]["status"], diff["entries"][0]["count"]) == ("same", 2)
    assert viewer.ask("diff", left="good", right="good")["first"] is None


def test_a_bad_question_gets_an_error_that_names_the_cause(playhead, viewer):
    samples.put(playhead.store, samples.run("a"), samples.trade())
    assert "has no run 'b'" in viewer.ask("run", run="b", status=409)["error"]
    assert "no step 6" in viewer.ask("step", run="a", step=6, status=400)["error"]
    assert "whole number" in viewer.ask("step", run="a", step=-1, status=400)["error"]
    assert "no part '9'" in viewer.ask("body", run="a", step=1, part=9, status=400)["error"]
    assert "run is missing" in viewer.ask("run", status=400)["error"]
