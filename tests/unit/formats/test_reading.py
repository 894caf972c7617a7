import copy
import gzip
import json
from contextlib import suppress

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, har, reading
from playhead_proxy.formats.foreign import values
from playhead_proxy.wire import bodies
from tests.unit.formats.samples_of_others import (
    SAMPLES,
    archive,
    cassette,
    entry,
    essence,
    interaction,
    named,
    read,
    refusal,
)

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", [*SAMPLES, "fixture"])
def test_a_file_is_told_by_its_content_however_it_was_saved(tmp_path, kind, saved):
    text = SAMPLES.get(kind) or fixture.dump(read(tmp_path, SAMPLES["har"]))
    assert essence(read(tmp_path, SAVED[saved](text), "other.png")) == essence(read(tmp_path, text)) != []


def test_a_run_is_named_without_either_extension(tmp_path):
    assert read(tmp_path, gzip.compress(SAMPLES["cassette"].encode()), "gpt-4.1.yaml.gz").run.name == "gpt-4.1"


def test_a_python_tag_builds_nothing(tmp_path):
    made = tmp_path / "made"
    cause = refusal(tmp_path, f"interactions:\n- !!python/object/apply:os.mkdir ['{made}']\nversion: 1\n")
    assert cause.startswith("line 2: the YAML tag !!python/object/apply:os.mkdir")
    assert not made.exists()


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
REFUSED = {
    "the file is empty": " \n",
    "unknown kind": "name: ci\non: push\n",
    "unknown kind of file": "<html>: [",
    "unknown kind of file: not": '{"a": 1}\n{"a": 2}\n',
    "not a text file": b"\x89PNG\r\n",
    "zip archive": b"PK\x03\x04",
    "gRPC": "request_sample: {raw: a}\nresponse_sample: {raw: b}\n",
    "WebSocket": "interactions:\n- {direction: sent, data: hi}\nversion: 1\n",
    "too deep: it nests": "interactions: " + "[" * 100_000,
    "too deep: its values": "[" * 100_000,
    "aliases expand": ALIAS_BOMB,
    "a value that it is part of": "interactions: &a [*a]\nversion: 1\n",
    "not valid YAML: line 2": "interactions:\n\t- a\nversion: 1\n",
    "not valid JSON: line 1": '{"log": {"entries": [,]}}',
    "not valid JSON: line 1, column 1": "// saved from the browser\n" + SAMPLES["har"],
    "interaction 2: the request has no valid": cassette(interaction(), interaction({"uri": "/?key=secret"})),
    "entry 1: `content.text`": archive(entry(response={"content": {"text": "?", "encoding": "base64"}})),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(tmp_path, cause):
    assert cause in refusal(tmp_path, REFUSED[cause])


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(PlayheadError, match="cannot be read"):
            reading.read(path)


def test_what_is_too_large_is_refused_also_when_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(values, "MAX_FILE_BYTES", 1 << 20)
    monkeypatch.setattr(values, "MAX_BODY_BYTES", 2 << 20)
    monkeypatch.setattr(values, "MAX_YAML_VALUES", 1000)
    monkeypatch.setattr(bodies, "BODY_LIMIT", 1 << 20)

    def packed(size: int) -> dict:
        return interaction(body={"string": gzip.compress(bytes(size))}, headers={"Content-Encoding": "gzip"})

    assert refusal(tmp_path, b" " * (2 << 20)) == "too large: it holds more than 1 MiB"
    assert refusal(tmp_path, gzip.compress(bytes(2 << 20))) == "too large: it decompresses to more than 1 MiB"
    assert refusal(tmp_path, cassette(packed(2 << 20))).startswith("too large: interaction 1: a body was larger")
    assert refusal(tmp_path, cassette(*[packed(1 << 20)] * 3)).startswith("too large: its bodies")
    assert refusal(tmp_path, "- 1\n" * 1001).startswith("too large: it holds more than 1,000")


def with_each_value_replaced(document, wrong):
    for key in document if isinstance(document, dict) else range(len(document)):
        inner = with_each_value_replaced(document[key], wrong) if isinstance(document[key], dict | list) else ()
        for value in (wrong, *inner):
            changed = copy.copy(document)
            changed[key] = value
            yield changed


@pytest.mark.parametrize("wrong", [None, True, -1, 1e300, 10**400, "", "\ud800", [], [[]], {}, {"a": {}}], ids=ascii)
def test_a_value_of_the_wrong_type_is_refused_or_read_as_a_run_that_can_be_written(tmp_path, wrong):
    post = {"mimeType": "multipart/form-data", "params": [{"name": "a", "value": "b"}]}
    frames = [{"type": "send", "time": 1, "opcode": 1, "data": "hi"}]
    entries = entry({"postData": post, "headers": named(a="b")}), entry({}, {"status": 101}, _webSocketMessages=frames)
    nock = [{"scope": "http://a.test", "path": "/", "status": 200, "response": "", "rawHeaders": ["a", "b"]}]
    for document in (json.loads(archive(*entries)), {"interactions": [interaction()]}, nock):
        for changed in with_each_value_replaced(document, wrong):
            with suppress(PlayheadError):
                recording = read(tmp_path, json.dumps(changed))
                assert len(fixture.load(fixture.dump(recording)).steps) == len(recording.steps)
                assert len(json.loads(har.dump(recording))["log"]["entries"]) == len(recording.steps)
