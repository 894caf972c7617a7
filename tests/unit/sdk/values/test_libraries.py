import json
from contextlib import suppress

import pytest

from playhead._values import Undecodable, Unencodable, decode, decode_error, encode, encode_error
from tests.unit.sdk.values.mutation import mutants
from tests.unit.sdk.values.samples import replayed, reraised

CALL = {"id": "c", "type": "function", "function": {"name": "sell", "arguments": "{}"}}
COMPLETION = {"id": "1", "new": [1], "choices": [{"index": 0, "message": {"role": "assistant", "tool_calls": [CALL]}}]}
MESSAGE = {"id": "1", "content": [{"type": "tool_use", "id": "c", "name": "sell", "input": {"$in": 1}}], "usage": {}}


def ask(provider, status):
    """A real client's result, from a transport that opens no socket."""
    library, http = pytest.importorskip(provider), pytest.importorskip("httpx2")
    body = {"error": {"code": "slow"}} if status != 200 else COMPLETION if provider == "openai" else MESSAGE
    headers = {"x-request-id": "req_1", "request-id": "req_1", "retry-after": "3"}
    transport = http.MockTransport(lambda request: http.Response(status, json=body, headers=headers))
    options = {"api_key": "top-secret", "base_url": "http://model.test", "max_retries": 0}
    options["http_client"] = http.Client(transport=transport, trust_env=False)
    if provider == "openai":
        return library.OpenAI(**options).chat.completions.create(model="m", messages=[])
    return library.Anthropic(**options).messages.create(model="m", messages=[], max_tokens=1)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_providers_response_comes_back(provider):
    response = ask(provider, 200)
    back = replayed(response)
    assert (back, back.to_json(), back._request_id) == (response, response.to_json(), "req_1")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_rate_limit_comes_back_with_its_response_and_without_the_key(provider):
    cls = pytest.importorskip(provider).RateLimitError
    with pytest.raises(cls) as caught:
        ask(provider, 429)
    back = reraised(caught.value)
    assert (type(back), str(back), back.body, back.status_code) == (cls, str(caught.value), caught.value.body, 429)
    assert (back.response.headers["retry-after"], back.response.json()) == ("3", {"error": {"code": "slow"}})
    assert back.request.url == caught.value.request.url
    assert "top-secret" not in json.dumps(encode_error(caught.value))
    assert decode_error({"type": f"{provider}.RateLimitError"}).status_code == 429


def test_an_error_of_httpx_does_not_consume_a_streaming_response():
    httpx = pytest.importorskip("httpx")
    response = httpx.Response(503, content=iter([b"later"]), request=httpx.Request("GET", "http://shop.test/a"))
    with pytest.raises(httpx.HTTPStatusError) as caught:
        response.raise_for_status()
    back = reraised(caught.value)
    assert (back.response.status_code, str(back.request.url), response.read()) == (503, "http://shop.test/a", b"later")


def test_an_error_of_requests_keeps_its_response():
    requests = pytest.importorskip("requests")
    response = requests.Response()
    response.status_code, response._content = 404, b'{"a": 1}'
    response.request = requests.Request("GET", "http://me:pw@shop.test/a").prepare()
    with pytest.raises(requests.HTTPError) as caught:
        response.raise_for_status()
    back = reraised(caught.value)
    assert (str(back), back.response.status_code, back.response.json()) == (str(caught.value), 404, {"a": 1})
    assert back.request.url == "http://shop.test/a"


def test_an_error_of_aiohttp_keeps_its_text_and_headers():
    aiohttp, multidict, yarl = map(pytest.importorskip, ["aiohttp", "multidict", "yarl"])
    url, headers = yarl.URL("http://shop.test/a"), multidict.CIMultiDictProxy(multidict.CIMultiDict(Wait="3"))
    error = aiohttp.ClientResponseError(aiohttp.RequestInfo(url, "GET", headers, url), (), status=429, headers=headers)
    back = reraised(error)
    assert (str(back), back.status, back.headers["wait"]) == (str(error), 429, "3")


def test_an_attrs_class_comes_back_without_its_converters_running():
    attrs = pytest.importorskip("attrs")

    @attrs.frozen
    class Lot:
        _size: int = attrs.field(converter=lambda size: size * 2)
        tags: list = attrs.Factory(list)

    assert replayed(Lot(1)) == Lot(1) == decode({"$type": encode(Lot(1))["$type"], "_size": 2})


@pytest.fixture
def numpy():
    return pytest.importorskip("numpy")


@pytest.fixture
def arrays(numpy):
    noise = numpy.random.default_rng(0).random((30, 30))
    return [
        *(noise, noise.T[::2], noise[:2, :3].astype("f4"), noise[0].astype(">f2"), noise[0] > 0.5, noise[0] * 1j),
        *(numpy.array([numpy.nan, -numpy.inf, -0.0]), numpy.array([2**64 - 1], "u8"), numpy.array(3)),
        *(numpy.empty((10**6, 0)), numpy.array(["a", "é" * 9] * 200), numpy.array([b"\xff"]), numpy.array([], "U3")),
        *(numpy.array(["2026-01-01", "NaT"], "M8[ns]"), numpy.float32(0.1), numpy.float64(0.1), numpy.int8(-3)),
        *(numpy.bool_(True), numpy.str_("a"), numpy.timedelta64(5, "s")),
    ]


def test_arrays_and_scalars_come_back_bit_for_bit(arrays):
    for array in arrays:
        back = replayed(array)
        assert (type(back), back.dtype, back.shape) == (type(array), array.dtype, array.shape)
        assert back.tobytes() == array.tobytes()
    assert replayed(arrays[0]).flags.writeable


def test_a_small_array_is_readable(numpy):
    assert encode(numpy.eye(2, dtype="i1"))["$value"] == [[1, 0], [0, 1]]


def test_arrays_of_objects_or_records_and_masked_arrays_are_refused(numpy):
    for array in (numpy.array([None]), numpy.zeros(1, "i4,f4"), numpy.ma.array([1], mask=[True])):
        with pytest.raises(Unencodable):
            encode(array)


@pytest.mark.parametrize(
    "data",
    [
        {"$dtype": "|O", "$shape": [1], "$value": "AAAAAAAAAAA=", "$encoding": "base64"},
        {"$dtype": "<f8", "$shape": [10**9], "$value": [0]},
        {"$dtype": "<f8", "$shape": [10**9, 10**9, 0], "$value": "", "$encoding": "base64"},
        {"$dtype": "<U99999999", "$shape": [1], "$value": ["a"]},
    ],
)
def test_an_array_cannot_claim_pointers_or_memory(numpy, data):
    with pytest.raises(Undecodable):
        decode({"$type": "ndarray", **data})


def test_a_damaged_array_raises_nothing_but_undecodable(arrays):
    built = []
    for data in mutants([encode(array) for array in arrays if array.size < 9], 0, 1500):
        with suppress(Undecodable):
            built.append(decode(data))
    assert 0 < len(built) < 1500
