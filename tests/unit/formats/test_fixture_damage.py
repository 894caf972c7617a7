"""A fixture is a stranger's file: it is refused with a line and a cause, or it is safe to use."""

import re
from dataclasses import replace

import pytest

from playhead_proxy.formats import fixture
from tests.unit.formats.fixture_samples import call, conversations, everything, exchange, recording, with_bodies

TEXT = fixture.dump(everything())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fixture 2", "fixture 3", "fixture format 3, which is newer"),
        ("fixture 2", "fixture two", "the format's number"),
        ("  exit-code", "<<<<<<< HEAD\n  exit-code", "merge conflict"),
        ("  exit-code", "=======\n  exit-code", "merge conflict"),
        (", 443,", ", 70000,", "a port from 0 to 65535"),
        (", 443,", ", true,", "a port"),
        (", 200,", ", 42,", "an HTTP status"),
        ('"https"', '"file"', "one of http, https"),
        ('"api.example.test", 443', '"a/b", 443', "a host"),
        ("started 1760000001.0", "started NaN", "a time"),
        ("started 1760000001.0", "started 1e300", "a time"),
        ("chunk 0.01", "chunk Infinity", "the seconds since"),
        ('coding "gzip"', 'coding "rot13"', "gzip, deflate"),
        ('id "s2"', 'id "s1"', "the same id"),
        ('id "s2"', 'id ""', "an id"),
        ('parent "s3"', 'parent "s4"', "a cycle"),
        ('"retrieval"', '"shell"', "one of llm, tool"),
        ('"X-Sum", "7"', '"X-Sum", "你"', "Latin-1"),
        ('"X-Sum", "7"', '"X-Sum"', "takes 2 values, and has 1"),
        ('"path": "body.user"', '"pattern": "("', "the rule volatile.0.pattern"),
        ('{"ok": true}', "[" * 400 + "]" * 400, "nested more than 290"),
        ('{"ok": true}', "[" * 200_000, "nested more than 290"),
        ('{"ok": true}', "9" * 30_000, "more than 20,000 digits"),
        ('{"ok": true}', "!!python/object:os.system", "not valid JSON"),
        ("  mutates", "  mutates\nSold.", "starts with a mark"),
        ("end of fixture\n", "end of fixture\n" + TEXT, "more after `end of"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_value_is_refused_with_its_line(old, new, cause):
    assert old in TEXT
    with pytest.raises(ValueError, match=re.escape(cause)) as refused:
        fixture.load(TEXT.replace(old, new, 1))
    line = int(re.match(r"line (\d+): ", str(refused.value))[1])
    assert abs(line - TEXT.count("\n", 0, TEXT.index(old)) - 1) <= 2


def test_a_line_added_to_an_input_that_others_copy_is_refused():
    text = fixture.dump(conversations(1, 3)).replace('"role": "system",', '"role": "system",\n| "name": "x",', 1)
    with pytest.raises(ValueError, match=r"step 1's input had \d+ lines and now has"):
        fixture.load(text)


def test_copies_that_double_at_every_step_are_refused():
    doubling = (f"= lines 1-{2**n} of the {2**n} in step {n + 1}\n" * 2 for n in range(28))
    with pytest.raises(ValueError, match="copies far more text than the file holds"):
        fixture.load(with_bodies(["| x", *doubling]))


def test_a_run_that_repeats_one_text_many_times_is_not_taken_for_a_bomb():
    text = b"".join(b"line %d of a document\n" % n for n in range(4000))
    original = recording(exchange(text), exchange(text * 9))
    assert list(fixture.load(fixture.dump(original)).steps) == original.steps


def test_parents_may_not_go_deeper_than_a_stack_does():
    steps = [replace(call("f", {}), parent=f"s{n}") for n in range(1100)]
    with pytest.raises(ValueError, match="more than 1,000 deep"):
        fixture.load(fixture.dump(recording(*steps)))
