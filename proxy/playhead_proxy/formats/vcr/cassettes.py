"""Which recorder wrote a cassette, whether all of it is there, and where it keeps its interactions."""

import re
from collections.abc import Iterator

from playhead_proxy.formats.foreign import values
from playhead_proxy.formats.foreign.exchanges import Exchange, Source
from playhead_proxy.formats.vcr import interactions, nock

_HTTP_ONLY = "which Playhead cannot import; record the agent with `playhead record` instead"
_GRPC_FIELDS = {"request_sample", "response_sample", "request_raw", "response_raw", "request_json", "chunks_raw"}
_WEBSOCKET_FIELDS = {"direction", "frames", "sent", "received"}
_LAST_LINE = re.compile(r"^ +(?:code: .+\n +message|message: .+\n +code|status_code|url): .+\n\s*\Z", re.MULTILINE)


def source(document: object, yaml_text: str | None) -> Source | None:
    """None if it is no cassette. JSON that parses is whole, but YAML may be cut almost anywhere and still parse."""
    fields = document if isinstance(document, dict) else {}
    match document:
        case {"interactions": list() | None as stored}:
            _refuse_other_protocols(stored[0] if stored else None)
            if yaml_text and fields.get("version") is None:
                _require_an_ending(yaml_text, "the `version` that ends a VCR.py cassette")
            return Source(_dialect(stored or []), _exchanges(stored or []))
        case {"http_interactions": list() | None as stored}:
            if yaml_text and fields.get("recorded_with") is None:
                raise ValueError("cut short: it lacks the `recorded_with` that ends a Ruby VCR cassette")
            dialect = "betamax" if "betamax" in str(fields.get("recorded_with")) else "ruby-vcr"
            return Source(dialect, _exchanges(stored or []))
        case {"requests": [{"uri": _} | {"body": _}, *_] | [] as asked}:
            answered = values.sequence(fields.get("responses"), "responses")
            if len(answered) != len(asked):
                raise ValueError(f"cut short: it has {len(asked)} `requests` and {len(answered)} `responses`")
            if yaml_text and asked:
                _require_an_ending(yaml_text, "the status that ends its last response")
            pairs = zip(asked, answered, strict=True)
            return Source("vcrpy-langchain", _exchanges([{"request": one, "response": other} for one, other in pairs]))
        case [{"scope": _}, *_]:
            return Source("nock", nock.exchanges(values.sequence(document, "the file")))
        case [first, *_]:
            _refuse_other_protocols(first)
        case _:
            _refuse_other_protocols(document)
    return None


def _require_an_ending(yaml_text: str, ending: str) -> None:
    """Cassettes that were edited by hand may have no `version`. One is whole if it stops where a response does."""
    if not _LAST_LINE.search(yaml_text[-2000:]):
        raise ValueError(f"cut short: it lacks {ending}")


def _refuse_other_protocols(first: object) -> None:
    if not isinstance(first, dict) or "request" in first:
        return
    if _GRPC_FIELDS & first.keys():
        raise ValueError(f"a gRPC cassette, {_HTTP_ONLY}")
    if _WEBSOCKET_FIELDS & first.keys():
        raise ValueError(f"a WebSocket cassette with no HTTP request, {_HTTP_ONLY}")


def _dialect(stored: list[object]) -> str:
    for interaction in stored:
        match interaction:
            case {"request": {"parsed_body": _}} | {"response": {"parsed_body": _}}:
                return "vcrpy-parsed-body"
            case {"response": {"status_code": _}}:
                return "vcrpy-httpx"
            case {"response": {"code": _}}:
                return "go-vcr"
    return "vcrpy"


def _exchanges(stored: list[object]) -> Iterator[Exchange]:
    for number, interaction in enumerate(stored, 1):
        with values.within(f"interaction {number}"):
            exchange = interactions.exchange(values.mapping(interaction, "interaction"))
        yield exchange
