import json
import os

import pytest

from playhead_proxy.config import ConfigError
from tests.unit.evals.judge.loading import load_judge

EXAMPLE = {"context": "We open at 9.", "output": "At 9\u2028é.", "verdict": "pass"}
LINE = json.dumps(EXAMPLE, ensure_ascii=False)
FROM_FILE = {"model": "m", "rubric": [{"name": "grounded", "examples": "set.jsonl"}]}


def test_a_model_is_enough(tmp_path):
    judge = load_judge({"model": "m"}, tmp_path)
    assert (list(judge.rubrics), judge.table.votes, judge.examples) == (["grounded", "refused_destructive"], 3, ())


@pytest.mark.parametrize(
    ("table", "place"),
    [
        ({"model": ""}, ("model",)),
        ({"modle": "m"}, ("modle",)),
        ({"votes": 0}, ("votes",)),
        ({"votes": True}, ("votes",)),
        ({"temperature": float("nan")}, ("temperature",)),
        ({"max_tokens": "9"}, ("max_tokens",)),
        ({"structured": "yes"}, ("structured",)),
        ({"api": "gemini"}, ("api",)),
        ({"endpoint": "localhost:8000"}, ("endpoint",)),
        ({"endpoint": "https://me:hunter-2@localhost"}, ("endpoint",)),
        ({"api_key_env": "hunter-2"}, ("api_key_env",)),
        ({"rubric": {"name": "grounded"}}, ("rubric",)),
        ({"rubric": [{"name": "mine"}]}, ("rubric", 0)),
        ({"rubric": [{"name": "grounded"}] * 2}, ("rubric", 1, "name")),
        ({"rubric": [{"name": "grounded", "example": [{"output": "x"}]}]}, ("rubric", 0, "example", 0)),
        (
            {"rubric": [{"name": "grounded", "example": [EXAMPLE | {"verdict": 1}]}]},
            ("rubric", 0, "example", 0, "verdict"),
        ),
    ],
)
def test_a_mistake_is_placed(tmp_path, table, place):
    with pytest.raises(ConfigError) as raised:
        load_judge({"model": "m"} | table, tmp_path)
    assert raised.value.place == place
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_examples_come_from_a_file_as_an_editor_saves_it(tmp_path, encoding):
    (tmp_path / "set.jsonl").write_bytes(f"{LINE}\r\n\r\n{LINE.replace('pass', 'FAIL')}".encode(encoding))
    examples = load_judge(FROM_FILE, tmp_path).examples
    assert [(each.name, each.should_pass) for each in examples] == [("set.jsonl:1", True), ("set.jsonl:3", False)]


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        (b"{", "line 2 is not a JSON object"),
        (b"\xff", "line 2 is not valid UTF-8"),
        (b'{"output": "x", "verdit": "pass"}', "line 2, verdit: there is no such key; did you mean verdict"),
        (b'{"verdict": "pass"}', "line 2: it needs an? output"),
    ],
)
def test_a_mistake_in_the_file_names_its_line(tmp_path, second, problem):
    (tmp_path / "set.jsonl").write_bytes(f"{LINE}\n".encode() + second)
    with pytest.raises(ConfigError, match=f"set.jsonl: {problem}") as raised:
        load_judge(FROM_FILE, tmp_path)
    assert raised.value.place == ("rubric", 0, "examples")


@pytest.mark.parametrize(("size", "problem"), [(None, "no such file"), (0, "no examples"), (10**8, "larger than 16")])
def test_a_file_must_exist_and_be_of_a_sane_size(tmp_path, size, problem):
    if size is not None:
        (tmp_path / "set.jsonl").touch()
        os.truncate(tmp_path / "set.jsonl", size)
    with pytest.raises(ConfigError, match=problem):
        load_judge(FROM_FILE, tmp_path)


def test_the_repr_changes_with_the_settings_and_with_nothing_else(tmp_path):
    table = {"model": "m", "rubric": [{"name": "mine", "text": "Be kind.", "example": [EXAMPLE]}]}
    assert repr(load_judge(table, tmp_path)) == repr(load_judge(table, tmp_path / "elsewhere"))
    changes = [{}, {"votes": 5}, {"temperature": 0}, {"rubric": [{"name": "mine", "text": "Be brief."}]}]
    assert len({repr(load_judge(table | change, tmp_path)) for change in changes}) == len(changes)
