"""A file that is cut short is refused, wherever the cut falls."""

import gzip

import pytest
import yaml

from playhead_proxy.formats import fixture
from tests.unit.formats.fixture_samples import everything
from tests.unit.formats.samples_of_others import SAMPLES, cassette, interaction, refusal


def test_a_cassette_cut_at_any_character_is_refused_unless_a_whole_response_ends_there(tmp_path):
    text = cassette(interaction(), interaction(body={"string": b"\xff" * 70}))
    for length in range(len("interactions:"), len(text) - 1):
        if not text[:length].endswith("message: OK\n"):
            assert "cut short" in refusal(tmp_path, text[:length]), text[:length]


@pytest.mark.parametrize(
    "whole",
    [
        SAMPLES["har"].encode(),
        gzip.compress(SAMPLES["cassette"].encode()),
        yaml.safe_dump({"requests": [interaction()["request"]], "responses": [interaction()["response"]]}).encode(),
    ],
    ids=["har", "gzip", "langchain"],
)
def test_any_other_file_that_is_cut_is_refused(tmp_path, whole):
    for length in range(20, len(whole) - 1):
        assert "cut short" in refusal(tmp_path, whole[:length]), whole[:length]


def test_a_fixture_that_is_cut_anywhere_is_refused():
    text = fixture.dump(everything())
    for size in range(len("playhead fixture 1"), len(text) - 1):
        with pytest.raises(ValueError, match="cut short"):
            fixture.load(text[:size])
