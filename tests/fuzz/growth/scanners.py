"""Pumps the code that walks a text by hand, or applies a pattern at many places in it."""

import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from playhead._boundary.definition import Definition
from playhead_proxy.config import rules
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals import suite
from playhead_proxy.evals.blame import passages
from playhead_proxy.evals.blame.spans import BodySpan
from playhead_proxy.evals.judge import verdict
from playhead_proxy.evals.judge.prompt import Material
from playhead_proxy.formats import fixture, reading
from playhead_proxy.insight.diff import diff
from playhead_proxy.match import canonical
from playhead_proxy.match.ids import renamed
from playhead_proxy.match.rules import Rules, Selector
from playhead_proxy.match.slots import SlotScanner
from playhead_proxy.redact import Redactor
from playhead_proxy.redact.purge import Purger
from playhead_proxy.redact.scrub import scrubbed
from playhead_proxy.store.bodies import delta
from playhead_proxy.wire import decoding
from tests.fuzz.growth.timing import Pump, steep
from tests.fuzz.target import saved
from tests.unit.formats.fixture_samples import call, exchange, recording
from tests.unit.formats.samples_of_others import URL, archive, entry, interaction, named
from tests.unit.match import scene

_UUID = "123e4567-e89b-12d3-a456-426614§"
_IN_BASE64 = b64encode(b"known-secret-value").decode()
_MIDDLES = [
    *"a1 \n\\\"'[{(<-/.=&:,;@%#*é",
    *(
        "a ",
        "a1",
        "1 ",
        "a.",
        "a/",
        "a@",
        "a=",
        '\\"',
        "\\n",
        "\n ",
        "\n\n",
        "{}",
        '{"',
        '["a b",',
        "<a>",
        "<a§>",
        "[1] ",
    ),
    *(
        "§ ",
        f"{_UUID} ",
        "12:30 ",
        "2026-12-25 ",
        "/tmp/a§ ",
        "tmpab§ ",
        "made-up ",
        "took § ms ",
        "a§@b.org ",
        "+4790§ ",
    ),
    *(
        '"token":"',
        '"token":["',
        '"secret":{',
        '"password":"Zq8x§Lw3k",',
        "token=",
        "&token=Zq8x§Lw3kP0",
        "Bearer ",
        "sk-",
    ),
    *("sk-proj-Zq8xLw3kP0aB7c§Zq8xLw3kP0aB7c ", "eyJ", "eyJa.", "://a:", "://a:b§@c ", "-----BEGIN PRIVATE KEY-----"),
    *(_IN_BASE64, f"{_IN_BASE64}/", f"{_IN_BASE64} ", "password: a§\n", '"--password","', "&#10;", "%2B"),
    *("known-secret-value ", "REDACTED", '"text":"', '{"id":§},', 'data: {"delta":"a§"}\n\n', "data: {\n", "}\n"),
    *("verdict: pass\n", '{"verdict":"pass"}', '"verdict":"pass",', "<think>", "- a\n", "a. "),
]
_PUMPS = [
    *(Pump("", middle, "!") for middle in _MIDDLES),
    *(Pump('{"token":["', middle, '"]}') for middle in _MIDDLES[::3]),
    *(Pump("the same start ", middle, " and the same end") for middle in ("a ", "a\n", "a§ ")),
    *(Pump("", opener, "", closer) for opener, closer in ("[]", "()", ("<a>", "</a>"), ('{"token":', "}"))),
]
_DECLARED = rules.parse({"secrets": {"patterns": [r"took (\d+)"]}}).secrets


def _redactor() -> Redactor:
    return Redactor({"API_KEY": "known-secret-value"}, _DECLARED)


def _both_ways(text: str):
    return exchange(text.encode(), text.encode())


def _in_head(text: str) -> None:
    headers = tuple((name, text) for name in ("cookie", "authorization", "content-type", "x-other"))
    _redactor().request(replace(exchange().input, target=f"/{text}?{text}", headers=headers))


def _changed(text: str) -> str:
    return text.replace("0", "1").replace("a", "b", 1) + "?"


def _miss(text: str) -> None:
    def agent(world):
        world.made.append("made-up")
        return scene.chat(world.pick(text, _changed(text)))

    scene.replay(agent)


def _read(text: str) -> None:
    with saved(text.encode(), "sample") as file, suppress(PlayheadError):
        reading.read(file)


def _import(text: str) -> None:
    url, headers = f"{URL}/{text}?{text}", {"content_type": f"multipart/mixed; {text}", "cookie": text}
    sent = {"method": "POST", "url": url, "headers": named(**headers), "postData": {"text": text}}
    _read(archive(entry(sent, {"content": {"text": text}})))
    _read(json.dumps({"interactions": [interaction({"uri": url, "body": text}, body={"string": text})]}))


def _suite(text: str) -> None:
    written = f"[[case]]\nrun = '''{text}'''\nname = 1"
    with saved(written.encode(), "suite.toml") as file, suppress(PlayheadError):
        suite.load(file)


def _select(text: str) -> None:
    with suppress(ValueError):
        Selector.parse("*a*a*1*b").selects(call(text, {}))
        canonical.parse_path(f"body.{text}")


def _named(text: str) -> None:
    def function(a, b): ...

    Definition(function, kind="tool", name="{a}.{b}.x", ignore=(), mutates=False, is_static=False).answers_to(text)


SCANNERS = {
    "a boundary's name": _named,
    "redacting a reply": lambda text: _redactor().response(_both_ways(text).outcome.result),
    "redacting headers": _in_head,
    "redacting a command": lambda text: _redactor().command(["sh", "-c", text]),
    "purging": lambda text: Purger("known-secret-value").purged(_both_ways(text)),
    "slots": lambda text: SlotScanner(["/srv"], ["/tmp"], [["made-up"]]).scan(text),
    "explaining a miss": _miss,
    "renaming": lambda text: renamed(_both_ways(text).outcome.result, {"made-up": "other"}, {("id", "1"): "2"}),
    "comparing runs": lambda text: diff(recording(_both_ways(text)), recording(_both_ways(_changed(text))), Rules()),
    "decoding a call": lambda text: decoding.decode(_both_ways(text)),
    "selectors and paths": _select,
    "writing a fixture": lambda text: list(fixture.load(fixture.dump(recording(*[_both_ways(text)] * 2))).steps),
    "reading a file": _read,
    "importing": _import,
    "reading a suite": _suite,
    "scrubbing": lambda text: list(scrubbed(recording(_both_ways(text))).recording.steps),
    "deltas": lambda text: list(delta.copies(text.encode(), _changed(text).encode())),
    "verdicts": lambda text: verdict.read_vote(text, Material(text, "verdict: pass")),
    "passages": lambda text: passages.data(BodySpan.whole(json.dumps(text))),
}


def faults(name: str) -> Iterator[str]:
    return (f"{name}\n    {found}" for found in steep(SCANNERS[name], _PUMPS, 3000, 6))
