"""A file is refused in one line, or else it can be shown, exported and replayed."""

import gzip
import io
import json
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import yaml

from playhead_proxy.cli.show import print_step, print_timeline
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, har, otlp, safe
from playhead_proxy.formats.fixture.rules import with_rules
from playhead_proxy.insight import views
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.match.cursor import Cursor
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Note, Pins, Request, Response
from playhead_proxy.redact import Redactor
from playhead_proxy.redact.scrub import scrubbed
from playhead_proxy.wire.bodies import on_the_wire
from tests.fuzz.target import saved, target
from tests.unit.formats import fixture_samples
from tests.unit.formats.samples_of_others import URL, archive, cassette, entry, interaction, named

_ROOT = Path(__file__).parents[3]
_PACKED = gzip.compress(b'{"a": 1}', mtime=0)
_RULES = {
    "volatile": [{"path": "body..id"}, {"pattern": r"took \d+ ms", "step": "POST *"}],
    "alias": [{"recorded": "a.test", "now": "b.test:8"}],
    "ignore": [{"step": "host:c.test"}],
    "secrets": {"fields": ["pin"], "headers": "x-pin", "patterns": [r"acct-(\d+)"]},
}
_PINS = {"timezone": "Europe/Oslo", "utc_offset": 3600, "command": ["python", "a.py"], "credentials": {"A_KEY": "x"}}
_EVERYTHING = fixture_samples.everything()
_FIXTURES = [
    *(fixture.dump(replace(_EVERYTHING, steps=_EVERYTHING.steps[start : start + 2])) for start in range(0, 8, 2)),
    fixture.dump(fixture_samples.conversations(1, 2)),
    fixture.dump(
        fixture_samples.recording(
            fixture_samples.exchange({"id": 1, "note": "took 5 ms at 2025-10-09 10:53, acct-12"}),
            notes=[Note("rules", _RULES), Note("made", {"values": ["abcdefgh"]})],
            pins=Pins.from_stored(_PINS | {"cwd": "/srv", "models": {"small": ["small-1"]}}),
        )
    ),
    (_ROOT / "examples/shares_for_dollars/incident.playhead").read_bytes(),
]
_RUBY = {
    "request": {"method": "get", "uri": URL, "body": {"encoding": "UTF-8", "string": ""}, "headers": {}},
    "response": {"status": {"code": 200}, "headers": {"A": ["b"]}, "body": {"base64_string": "aGk="}},
    "recorded_at": "Tue, 01 Nov 2011 04:58:44 GMT",
}
_HTTPX = {"status_code": 200, "content": "data: {}\n\n", "headers": {"a": ["b"]}, "http_version": "HTTP/1.1"}
_CASSETTES = [
    cassette(interaction(), interaction(body={"string": _PACKED}, headers={"Content-Encoding": ["gzip"]})),
    cassette(interaction({"body": None, "parsed_body": {"a": [1.5]}}, body=None, parsed_body={"b": None})),
    "a: &a {x: 1}\nb: *a\n" + cassette({"request": interaction()["request"], "response": _HTTPX}),
    yaml.safe_dump({"http_interactions": [_RUBY], "recorded_with": "VCR 6"}),
    {"http_interactions": [_RUBY], "recorded_with": "VCR 6"},
    {"version": 1, "interactions": [interaction(), {"request": interaction()["request"], "response": _HTTPX}]},
]
_NOCK = {"scope": "https://api.test:443", "method": "POST", "path": "/a?b=1", "body": {"q": 1}, "status": 200}
_FORM = {"mimeType": "application/x-www-form-urlencoded", "params": named(a="1")}
_FRAMES = [{"type": "send", "time": 1740830400.5, "opcode": 1, "data": "hi"}, {"type": "receive", "opcode": 2}]
_ARCHIVES = [
    archive(entry({"method": "POST", "postData": _FORM}, {"content": {"text": "aGk=", "encoding": "base64"}})),
    archive(entry({"postData": {"mimeType": "text/plain; charset=latin-1", "text": "é"}}, {"status": 0}, _error="x")),
    archive(entry({}, {"status": 101}, _webSocketMessages=_FRAMES, _webSocketClose={"code": 1000, "reason": ""})),
    har.dump(replace(_EVERYTHING, steps=_EVERYTHING.steps[:2])),
]


def _load_and_use(data):
    with saved(data, "sample") as file:
        try:
            recording = fixture_samples.settled(with_model_pins(safe.load(file, Redactor({}))))
        except PlayheadError as refusal:
            assert str(refusal).isprintable()
            return
    _show(recording)
    _export(recording)
    _replay(recording)


def _show(recording):
    json.dumps(views.run_view(recording, list(views.step_views(recording))))
    with redirect_stdout(io.StringIO()):
        print_timeline(recording, None, full=False)
        for index, step in enumerate(recording.steps, 1):
            print_step(step, index, raw=False)


def _export(recording):
    again = fixture.load(fixture.dump(with_rules(recording, _RULES)))
    assert repr([step.input for step in again.steps]) == repr([step.input for step in recording.steps])
    json.loads(har.dump(recording))
    list(otlp.dump(recording, {}))
    list(scrubbed(recording).recording.steps)


def _replay(recording):
    rules = with_rules_of(recording, Rules())
    redactor = Redactor({}, rules.secrets)
    side = RunContext.of(recording)
    cursor = Cursor(recording.steps, side, replace(side, started=side.started + 60), rules)
    for step in recording.steps:
        cursor.take(step)
        if isinstance(step.input, Request):
            cursor.take(replace(step, input=redactor.request(replace(step.input, body=step.input.body[1:]))))
            if step.outcome and isinstance(step.outcome.result, Response):
                on_the_wire(step.input, step.outcome.result, whole=step.outcome.failure is None)


fixtures = target(_FIXTURES, rounds=70)(_load_and_use)
cassettes = target(_CASSETTES, rounds=80)(_load_and_use)
har_files = target(_ARCHIVES, rounds=50)(_load_and_use)
nock_files = target(
    [
        [_NOCK | {"response": {"a": 1}, "rawHeaders": ["Content-Type", "application/json"], "reqheaders": {"a": "b"}}],
        [_NOCK | {"response": [_PACKED.hex()], "headers": {"content-encoding": "gzip"}, "responseIsBinary": True}],
    ],
    rounds=50,
)(_load_and_use)
