"""What `make fuzz` has found, each with the result that is right."""

import gzip
import zlib

import pytest

from playhead._boundary.definition import Definition
from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.replay import checks
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals import suite
from playhead_proxy.evals.judge import verdict
from playhead_proxy.evals.judge.prompt import Material
from playhead_proxy.formats import fixture
from playhead_proxy.formats.foreign import messages
from playhead_proxy.match import clocks
from playhead_proxy.match.ids import renamed
from playhead_proxy.match.slots import SlotScanner
from playhead_proxy.model import Chunk, Note, Response
from playhead_proxy.wire import codings
from tests.unit.formats.fixture_samples import recording

HUGE = 10**400


@pytest.mark.parametrize("wbits", [15, -15])
def test_deflate_that_arrives_a_byte_at_a_time_is_decoded(wbits):
    decoder = codings.Decoder("deflate")
    assert b"".join(decoder.feed(bytes([byte]), 99) for byte in zlib.compress(b"text", wbits=wbits)) == b"text"


def test_padding_between_gzip_members_is_passed_over_wherever_the_chunks_end():
    body = gzip.compress(b"one") + b"\0\r\n" + gzip.compress(b"two")
    assert {b"".join(codings.decode([body[:at], body[at:]], "gzip", 99)) for at in range(len(body))} == {b"onetwo"}


@pytest.mark.parametrize("fields", [{"time": HUGE}, {"time": 1, "items": [[HUGE, "a"]]}], ids=["time", "item"])
def test_an_event_with_a_time_too_large_for_a_float_is_a_bad_event(fields):
    with pytest.raises(sdk_protocol.BadEvent, match=r"at `\$\.events\[0\]\.(time|items)"):
        sdk_protocol.parse(
            {"process": "p", "events": [{"event": "end", "seq": 1, "id": "0" * 16, **fields}]}, sdk_protocol.Batch
        )


def load_case(folder, lines):
    (file := folder / "suite.toml").write_text(f'[[case]]\nname = "a"\ncommand = "agent"\nchecks = ["a"]\n{lines}')
    return suite.load(file).cases[0]


def test_a_suite_refuses_a_rate_too_large_for_a_float(tmp_path):
    with pytest.raises(PlayheadError, match="min_pass_rate: it must be a number from 0 to 1"):
        load_case(tmp_path, f'run = "last"\nmin_pass_rate = {HUGE}')


def test_a_name_too_long_for_a_file_is_no_file(tmp_path):
    name = "a" * 300
    assert load_case(tmp_path, f'run = "{name}"').run == name
    with pytest.raises(PlayheadError, match="cwd: there is no folder"):
        load_case(tmp_path, f'run = "last"\ncwd = "{name}"')


def test_a_check_with_an_impossible_number_fails_as_a_check():
    with pytest.raises(PlayheadError, match="is not JMESPath"):
        checks.validate([f"a[{'9' * 5000}]"])
    assert list(checks.failures(["a[::0]"], {"a": [1]})) == ["a[::0] could not be evaluated: slice step cannot be zero"]


def test_a_fixture_whose_rule_has_half_a_surrogate_pair_is_refused():
    text = fixture.dump(recording(notes=[Note("rules", {"secrets": {"headers": "\ud800"}})]))
    with pytest.raises(ValueError, match=r"line \d+.*secrets\.headers.*surrogates not allowed"):
        fixture.load(text)


def test_a_number_too_long_for_an_integer_is_no_time():
    assert clocks.readings("9" * 5000, clocks.Window(0, 1)) == set()


def test_a_generated_name_replaces_the_slots_that_it_overlaps_but_not_one_that_holds_it():
    scanner = SlotScanner([], ["/tmp"], [["deadbeef-Zq"]])
    found = scanner.scan("12:30 deadbeef-Zq /tmp/a_deadbeef-Zq.txt deadbeef-Zq cafe0123")
    assert found.values == ("12:30", "deadbeef-Zq", "/tmp", "a_deadbeef-Zq.txt", "deadbeef-Zq", "cafe0123")


def test_a_string_that_is_cut_off_does_not_hide_the_next_reply_from_renaming():
    body = b'"cut {\\"a\\"\n{"id":1}'
    assert renamed(Response(200, (), (Chunk(0, body),)), {}, {("id", "1"): "2"}).body == body.replace(b"1", b"2")


def test_a_boundary_answers_to_its_name_with_anything_in_each_field():
    named = Definition(lambda a, b: None, kind="tool", name="q[{a}]?.{b}*", ignore=(), mutates=False, is_static=False)
    names = ("q[1.2]?.x*", "q[]?.*", "q[1]!.x*", "q[1]?.x", "q1?.x*")
    assert [named.answers_to(name) for name in names] == [True, True, False, False, False]


def test_a_judge_that_repeats_itself_without_end_gives_no_verdict():
    vote = verdict.read_vote("verdict: pass\n" * 101, Material("", ""))
    assert vote == verdict.Vote(None, "the judge's reply has more than 100 verdicts")


@pytest.mark.parametrize(
    ("method", "host"),
    [("GET", "a\\b.test"), ("GET", "a" * 1025), ("G" * 257, "a.test")],
    ids=["slash", "host", "verb"],
)
def test_a_request_that_no_fixture_could_hold_is_not_imported(method, host):
    with pytest.raises(ValueError, match="the request has no valid"):
        messages.build_request(method, f"https://{host}/", (), b"")
