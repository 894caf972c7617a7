"""Which recorder wrote a cassette, whether all of it is there, and where it keeps its interactions."""

from collections.abc import Iterator

from playhead_proxy.formats.foreign import values
from playhead_proxy.formats.foreign.exchanges import Exchange, Source
from playhead_proxy.formats.vcr import interactions, nock

_HTTP_ONLY = "which Playhead cannot import; record the agent with `playhead record` instead"
_GRPC_FIELDS = {"request_sample", "response_sample", "request_raw", "response_raw", "request_json", "chunks_raw"}
_WEBSOCKET_FIELDS = {"direction", "frames", "sent", "received"}


def source(document: object, *, may_be_cut: bool) -> Source | None:
    """None if it is no cassette. YAML `may_be_cut` at almost any line and still parse, so it needs its last field."""
    match document:
        case {"interactions": list() | None as stored}:
            _refuse_other_protocols(stored[0] if stored else None)
            if may_be_cut and document.get("version") is None:
                raise ValueError("cut short: the `version` that ends a VCR.py cassette is missing")
            return Source(_dialect(stored or []), _exchanges(values.sequence(stored, "interactions")))
        case {"http_interactions": list() | None as stored}:
            if may_be_cut and document.get("recorded_with") is None:
                raise ValueError("cut short: the `recorded_with` that ends a Ruby VCR cassette is missing")
            dialect = "betamax" if "betamax" in str(document.get("recorded_with")) else "ruby-vcr"
            return Source(dialect, _exchanges(values.sequence(stored, "http_interactions")))
        case {"requests": [{"uri": _} | {"body": _}, *_] | [] as asked}:
            answered = values.sequence(document.get("responses"), "responses")
            if len(answered) != len(asked):
                raise ValueError(f"cut short: it has {len(asked)} `requests` and {len(answered)} `responses`")
            pairs = zip(asked, answered, strict=True)
            return Source("vcrpy-langchain", _exchanges([{"request": one, "response": other} for one, other in pairs]))
        case [{"scope": _}, *_]:
            return Source("nock", nock.exchanges(values.sequence(document, "the file")))
        case [first, *_]:
            _refuse_other_protocols(first)
        case _:
            _refuse_other_protocols(document)
    return None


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
