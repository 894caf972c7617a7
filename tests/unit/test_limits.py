"""Limits on what a body or a file holds. Those on sizes of files and YAML are tested with their readers."""

import gzip
import json
import random

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, reading
from playhead_proxy.formats.fixture import reader
from playhead_proxy.formats.foreign import values as limits
from playhead_proxy.match import canonical
from playhead_proxy.model import Recording, Request
from playhead_proxy.redact import Declared
from playhead_proxy.wire import bodies, codings
from tests.unit.store.samples import DONE, step


def tree(body):
    request = Request("POST", "https", "api.test", 443, "/", (("content-type", "application/json"),), body.encode())
    return canonical.canonical("", request, Declared(), canonical.ParseCache())


def test_json_past_a_limit_still_matches_itself_and_nothing_else(monkeypatch):
    monkeypatch.setattr(canonical, "MAX_VALUES", 300)
    deep = "[" * (canonical.MAX_DEPTH + 1) + "%s" + "]" * (canonical.MAX_DEPTH + 1)
    wide = "[" + "0," * 300 + "%s]"
    for past in (deep, wide):
        assert tree(past % "1") == tree(past % "1") != tree(past % "2")
        assert tree(past % "1") != tree(past % " 1")
    for within in (deep[1:-1], wide.replace("0,", "", 1)):
        assert tree(within % "1") == tree(within % " 1")


@pytest.mark.parametrize("text", ['["a,[{,,,,", 1]', r'["\",,,,\\", 1]', '[1, ",,,,,,\\'])
def test_commas_in_strings_are_not_values(text):
    assert bodies.has_more_json_values(text, 1)
    assert not bodies.has_more_json_values(text, 2)


def test_a_file_with_too_many_json_values_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUES", 1000)
    (file := tmp_path / "wide.har").write_text(json.dumps([[]] * 1000))
    with pytest.raises(PlayheadError, match="more than 1,000 JSON values"):
        reading.read(file)


def test_a_fixture_may_be_larger_than_another_file_up_to_its_own_limit(tmp_path, monkeypatch):
    assert limits.MAX_FIXTURE_BYTES == reader.MOST_CHARACTERS
    binary = step(0, reply=random.Random(0).randbytes(1 << 20))
    (file := tmp_path / "run.playhead").write_text(fixture.dump(Recording(DONE, [binary])))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1 << 20)
    assert reading.read(file).steps[0].outcome.result.body == binary.outcome.result.body
    monkeypatch.setattr(limits, "MAX_FIXTURE_BYTES", 1 << 20)
    with pytest.raises(PlayheadError, match="more than 1 MiB"):
        reading.read(file)


def test_many_gzip_members_decode_across_slices():
    assert codings.decode([gzip.compress(b"ab") * 10_000], "gzip", 20_000) == [b"ab" * 10_000]
    with pytest.raises(codings.TooLarge):
        codings.decode([gzip.compress(b"ab") * 10_000], "gzip", 19_999)
