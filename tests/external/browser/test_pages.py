import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from playhead_proxy.model import Note, Pins, Recording, Status
from playhead_proxy.store import Store, Writer
from tests.unit.server.viewer import samples
from tests.unit.server.viewer.samples import MARKUP


@pytest.fixture
def trades(playhead):
    pins = Pins(command=("python", "my agent.py", "two\nlines"))
    samples.put(playhead.store, samples.run("good", "first", pins=pins | Pins(python="3.12")), samples.trade(5))
    replay = samples.run("bad", "second", after=1, source="good", pins=pins | Pins(python="3.13"))
    samples.put(playhead.store, replay, samples.trade(1000))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def chosen(page):
    return page.get_by_role("option", selected=True)


def test_an_empty_store_says_how_to_record_and_then_shows_the_run(playhead, viewer, page):
    page.goto(viewer.link)
    expect(page.get_by_text("playhead record -- python agent.py")).to_be_visible()
    samples.put(playhead.store, samples.run("a"))
    expect(page.get_by_role("option")).to_contain_text("trade")
    expect(page.get_by_text("No runs yet")).to_be_hidden()


def test_a_damaged_store_shows_its_error(playhead, viewer, page):
    playhead.store.mkdir()
    (playhead.store / "data.mdb").write_bytes(b"not a store")
    page.goto(viewer.link)
    expect(page.get_by_role("alert")).to_contain_text("is damaged")


def test_the_keyboard_reaches_a_decision_an_error_and_the_raw_step_and_back_retraces_it(trades, viewer, page):
    page.goto(viewer.link)
    expect(page.get_by_role("option")).to_have_count(2)
    press(page, "j", "j", "Enter")
    expect(page.locator(".step .call")).to_contain_text('"quantity": 5')
    press(page, "j", "e")
    expect(chosen(page)).to_contain_text("send_receipt")
    expect(page.locator(".step .failure")).to_contain_text("TimeoutError")
    press(page, "j", "r")
    expect(page.locator(".step")).to_contain_text("POST https://api.test/v1/chat/completions")
    assert page.url.endswith("#/runs/good/timeline/5/raw")
    page.go_back()
    expect(page.locator(".step")).to_contain_text("It decided")
    page.go_back()
    expect(chosen(page)).to_contain_text("first")
    press(page, "?")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_click_chooses_a_step_and_a_filter_narrows_the_waterfall(trades, viewer, page):
    page.goto(f"{viewer.link}#/runs/good")
    page.get_by_role("option").nth(2).click()
    expect(page.locator(".step h2")).to_contain_text("call_broker")
    press(page, "/")
    page.keyboard.type("llm")
    expect(page.get_by_role("option")).to_have_count(2)


def test_a_link_by_name_becomes_a_link_by_id_and_keeps_its_step(trades, viewer, page):
    page.goto(f"{viewer.link}#/runs/first/conversation/5")
    expect(page.locator(".passage[aria-current]")).to_contain_text("It is sold.")
    expect(page.get_by_text("Sell $1,000 of ACME.")).to_have_count(1)
    assert page.url.endswith("#/runs/good/conversation/5")


def test_a_search_finds_text_inside_a_run_and_opens_its_step(trades, playhead, viewer, page):
    samples.put(playhead.store, samples.run("other"), [samples.http(1, "/"), samples.http(2, "/x", reply=b"a needle")])
    page.goto(viewer.link)
    page.get_by_role("searchbox").fill("NEEDLE")
    expect(page.locator("mark")).to_have_text("needle")
    press(page, "Enter", "Enter")
    expect(page.locator(".step h2")).to_contain_text("POST api.test/x")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("NEEDLE")


def test_a_saved_replay_offers_the_diff_with_its_source(trades, viewer, page):
    page.goto(f"{viewer.link}#/runs/bad")
    page.get_by_role("link", name="Diff with its recording").click()
    expect(page.locator(".pair del").first).to_have_text("5")
    expect(page.locator(".pair ins").first).to_have_text("1000")
    expect(page.locator(".changed-pins")).to_contain_text("3.13")
    press(page, "j", "Enter")
    expect(page).to_have_url(re.compile("#/runs/bad/timeline/1$"))


def test_any_two_runs_can_be_compared(trades, viewer, page):
    page.goto(f"{viewer.link}#/runs/good")
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("option").filter(has_text="second").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("The runs first differ at step 1")


def test_the_clipboard_gets_the_replay_command_with_no_control_character(trades, viewer, page):
    page.goto(f"{viewer.link}#/runs/good")
    page.get_by_role("button", name="Copy replay command").click()
    expect(page.locator("#toast")).to_contain_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("playhead replay good --store ")
    assert copied.endswith(" -- python 'my agent.py' $'two\\nlines'")


def test_recorded_markup_stays_text_on_every_page(playhead, viewer, page):
    marked = samples.run("a", MARKUP, labels={MARKUP: MARKUP}, pins=Pins(python=MARKUP))
    steps = samples.trade(question=f"{MARKUP} \u202e")
    samples.put(playhead.store, marked, steps, [Note("gap", {"cause": MARKUP})])
    samples.put(playhead.store, samples.run("b", pins=Pins(python="3")), samples.trade())
    places = {"": ".run-list", "runs/a": ".said", "runs/a/timeline/1/raw": ".code", "runs/a/pins": ".pairs"}
    for place, part in (places | {"diff/a/b": ".change", "runs/a/conversation": ".passage"}).items():
        page.goto(f"{viewer.link}#/{place}")
        expect(page.locator(part).filter(has_text="<img src=x").first).to_be_visible()
        expect(page.locator("main img, main script")).to_have_count(0)
    expect(page.locator(".passage").first).to_contain_text("\\u202e")


def test_a_big_number_is_not_rounded(playhead, viewer, page):
    samples.put(playhead.store, samples.run("a"), samples.trade(2**64 + 1))
    page.goto(f"{viewer.link}#/runs/a")
    expect(page.locator(".call")).to_contain_text(str(2**64 + 1))


def test_text_that_only_begins_like_json_keeps_its_spaces(playhead, viewer, page):
    samples.put(playhead.store, samples.run("a"), [samples.http(1, "/", reply=b"[1] A source, cited: twice")])
    page.goto(f"{viewer.link}#/runs/a")
    assert page.locator(".step .prose").text_content() == "[1] A source, cited: twice"


@pytest.mark.parametrize("tab", ["timeline/2", "conversation"])
def test_a_run_is_followed_while_it_records(playhead, viewer, page, tab):
    first, *_, last = samples.trade()
    with Store.open(playhead.store, create=True) as store, Writer(store) as writer:
        writer.put_run(samples.run("a", status=Status.RECORDING, ended=None)).result()
        page.goto(f"{viewer.link}#/runs/a/{tab}")
        expect(page.locator(".status")).to_have_text("recording")
        writer.put_step("a", first)
        writer.put_step("a", replace(last, outcome=None))
        expect(page.locator(".result")).to_contain_text("filled")
        writer.put_step("a", last)
        expect(page.locator(".prose").last).to_have_text("It is sold.")
    expect(page.locator(".status")).to_have_text("interrupted")


def test_a_huge_body_and_websocket_messages_can_be_read_to_their_end(playhead, viewer, page):
    steps = [samples.http(1, "/", reply=b"word " * 20_000 + b"the end"), samples.websocket(2, [b"ping"] * 120)]
    samples.put(playhead.store, samples.run("a"), steps)
    page.goto(f"{viewer.link}#/runs/a/timeline/1/raw")
    expect(page.locator(".code")).not_to_contain_text("the end")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".code")).to_contain_text("the end")
    press(page, "j")
    page.get_by_role("button", name="Show more (20 left)").click()
    expect(page.locator(".pieces .body")).to_have_count(120)


def test_long_lists_hold_only_the_rows_in_view(playhead, viewer, page):
    samples.put_all(playhead.store, (Recording(samples.run(f"r{n}", after=n + 1), []) for n in range(1000)))
    samples.put(playhead.store, samples.run("long", "oldest"), [samples.http(n, f"/{n}") for n in range(1, 1001)])
    page.goto(viewer.link)
    expect(page.get_by_text("1,001 runs")).to_be_visible()
    press(page, "j", "End")
    expect(chosen(page)).to_contain_text("oldest")
    assert page.get_by_role("option").count() < 50
    page.goto(f"{viewer.link}#/runs/long/timeline/900")
    expect(chosen(page)).to_be_in_viewport()
    assert page.get_by_role("option").count() < 50
    press(page, "2")
    expect(page.locator(".passage[aria-current]")).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier steps").click()
    expect(page.locator(".passage").first).to_contain_text("api.test/841")


def test_the_theme_follows_the_system_until_one_is_chosen_and_then_is_kept(viewer, page):
    light, dark = "rgb(247, 247, 249)", "rgb(14, 15, 20)"
    page.emulate_media(color_scheme="dark")
    page.goto(viewer.link)
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_nothing_overflows_a_phone(trades, viewer, page):
    page.set_viewport_size({"width": 360, "height": 740})
    for place, part in {"": ".row", "runs/bad": ".call", "runs/bad/pins": ".pairs", "diff/good/bad": ".pair"}.items():
        page.goto(f"{viewer.link}#/{place}")
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= 360)"), place
