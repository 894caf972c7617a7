"""From a recorded run to a file and back, as a user does it."""

import json
import shutil

import httpx

from playhead_proxy.formats import fixture
from tests.harness.agents import answers, post, send
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED
from tests.unit.formats.fixture_samples import everything

CUSTOMER = {"email": "buyer@shop.test", "phone": "+1 415 555 2671", "card": "4539148803436467", "id": "CUST-48213"}


def chat():
    import openai

    messages = []
    for prompt in ("sell 1000", "thanks"):
        messages.append({"role": "user", "content": prompt})
        chunks = openai.OpenAI().chat.completions.create(model="stand-in", messages=messages, stream=True)
        messages.append({"role": "assistant", "content": "".join(c.choices[0].delta.content or "" for c in chunks)})
    print(messages)


def notify(url):
    customer = httpx.get(f"{url}/customer").json()
    sent = httpx.post(f"{url}/send", params={"to": customer["email"], "sms": customer["phone"]}, json=customer)
    print(sent.status_code, customer)


def test_a_fixture_replays_with_no_store_and_comes_back_unchanged_after_git(playhead, provider):
    recorded = playhead.record(chat)
    shown = playhead.show()
    playhead.cli("export", "last", "-o", "tests/chat.playhead")
    file = playhead.cwd / "tests/chat.playhead"
    text = file.read_text("utf-8")
    assert "sell 1000" in text and provider.credentials["OPENAI_API_KEY"] not in text
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    shutil.rmtree(playhead.store)
    del playhead.env["OPENAI_API_KEY"]

    assert playhead.replay(chat, run="tests/chat.playhead").stdout == recorded.stdout
    assert playhead.cli("import", "tests/chat.playhead").lines == [shown["id"]]
    assert playhead.show() == shown
    assert playhead.cli("export", "last", "-o", "-").stdout == text


def test_an_edited_reply_is_served_and_the_rules_travel_with_the_fixture(playhead, origin):
    origin.on("/price", whole({"price": "low"}))
    playhead.record(send, post(f"{origin.url}/price", json={"nonce": "a", "of": "ACME"}))
    settings = playhead.cwd / "playhead.toml"
    settings.write_text('[[volatile]]\npath = "body.nonce"\n')
    text = playhead.cli("export", "last", "-o", "-").stdout
    settings.unlink()
    (playhead.cwd / "price").write_text(text.replace('"low"', '"much higher"'))

    replayed = playhead.replay(send, post(f"{origin.url}/price", json={"nonce": "b", "of": "ACME"}), run="./price")
    assert answers(replayed, "body") == ['{"price": "much higher"}']
    playhead.replay(send, post(f"{origin.url}/price", json={"nonce": "b", "of": "X"}), run="./price", code=DIVERGED)


def test_a_secret_that_was_declared_after_recording_is_in_no_export(playhead, origin):
    playhead.record(send, post(f"{origin.url}/open", json={"door": "Zq8vK3nT7wXp"}))
    (playhead.cwd / "playhead.toml").write_text('[secrets]\nfields = ["door"]\n')
    for form in ("fixture", "har", "otlp"):
        exported = playhead.cli("export", "last", "--format", form, "-o", "-").stdout
        assert "door" in exported and "Zq8vK3nT7wXp" not in exported


def test_a_scrubbed_fixture_replays_for_an_agent_that_was_told_the_values(playhead, origin):
    origin.on("/customer", whole(CUSTOMER))
    playhead.record(notify, origin.url)
    said = playhead.cli("export", "last", "-o", "clean.playhead", "--scrub-pattern", r"CUST-\d+").stderr
    assert "scrubbed 1 e-mail address, 1 phone number, 1 card number, 1 value that matches a pattern" in said
    assert "supplied" not in said
    text = (playhead.cwd / "clean.playhead").read_text()
    assert [
        part for part in ("buyer", "shop.test", "555 2671", "555+2671", '6467"', "CUST-48213") if part in text
    ] == []
    assert "person1@scrubbed.example.com" in playhead.replay(notify, origin.url, run="clean.playhead").stdout


def test_importing_again_adds_only_what_differs(playhead):
    text = fixture.dump(everything())
    (playhead.cwd / "one").write_text(text)
    (playhead.cwd / "two").write_text(text.replace("Sold again", "Refused"))
    ids = [playhead.cli("import", name).stdout.strip() for name in ("one", "two", "one", "two")]
    assert ids[:2] == ids[2:]
    assert sorted(run["id"] for run in playhead.runs()) == sorted(ids[:2])
    assert playhead.show(playhead.cli("import", "one", "--name", "incident").stdout.strip())["name"] == "incident"


def test_a_file_that_is_cut_short_is_one_line_and_makes_no_store(playhead):
    (playhead.cwd / "cut").write_text(fixture.dump(everything())[:-200])
    (line,) = playhead.cli("import", "cut", code=2).stderr.splitlines()
    assert line.startswith("playhead: cut: line ") and "cut short" in line
    assert not playhead.store.exists()


def test_the_format_follows_the_name_and_a_failed_export_leaves_the_old_file(playhead):
    (playhead.cwd / "one").write_text(fixture.dump(everything()))
    playhead.cli("export", "./one", "-o", "out.HAR")
    playhead.cli("export", "./one", "-o", "out.HAR", "--thread", "99", code=2)
    assert json.loads((playhead.cwd / "out.HAR").read_text())["log"]["entries"]
    assert "cannot write one/x" in playhead.cli("export", "./one", "-o", "one/x", code=2).stderr
    assert sorted(path.name for path in playhead.cwd.iterdir()) == ["one", "out.HAR"]
