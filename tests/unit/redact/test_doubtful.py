"""A changed request must not look the same after redaction, nor an unchanged agent's request different."""

import json
from dataclasses import replace
from hashlib import md5

import pytest

from playhead_proxy.match.canonical import canonical
from playhead_proxy.redact import PLACEHOLDER as P
from playhead_proxy.redact import Declared, Redactor, neutral
from tests.unit.redact.samples import jwt, noise, post, reply, sent, shaped

CREDIBLE = ["canary-query-123456", "CANARY_QUERY_KEY", "3f2b8c1e-9d4a-4e6b-a1c7-5e8d2f9b0a34", md5(b"").hexdigest()]
PLACES = [
    *(lambda value, name=name: post(target=f"/kv?{name}={value}") for name in ("key", "token")),
    lambda value: post(json.dumps({"token": value})),
    lambda value: post(headers=(("X-Card-Token", value),)),
]


def compared(request, redactor=None, declared=Declared()):  # noqa: B008
    return neutral(repr(canonical("", (redactor or Redactor({}, declared)).request(request), declared)))


@pytest.mark.parametrize("value", CREDIBLE)
@pytest.mark.parametrize("place", PLACES)
def test_a_doubtful_value_is_not_stored_but_counts(place, value):
    redactor = Redactor({})
    stored = redactor.request(place(value))
    assert value not in repr([stored, redactor.response(reply(f"no such {value}".encode()))])
    assert compared(stored) == compared(place(value)) != compared(place(value[1:] + "A"))


@pytest.mark.parametrize("name", ["secret", "access_key", "sig"])
def test_a_made_up_value_under_a_likelier_name_is_not_stored(name):
    assert "canary" not in Redactor({}).request(post(target=f"/?{name}=canary-query-123456")).target
    assert "canary" not in sent('{"secret":"canary-json-123456","password":"my password canary-pw-123456"}')


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (post('{"reset_password":"no"}'), post('{"reset_password":"yes"}')),
        (post(target="/?key=user:42"), post(target="/?key=user:43")),
        (post(target="/?key=theme"), post(target="/?key=locale")),
        *((post(headers=((name, "ETH"),)), post(headers=((name, "BTC"),))) for name in ("X-Sell-Token", "X-Fee-Token")),
    ],
)
def test_plain_values_stay_and_count(one, other):
    assert Redactor({}).request(one) == one
    assert compared(one) != compared(other)


@pytest.mark.parametrize("place", PLACES)
def test_a_value_that_is_a_credential_on_other_evidence_does_not_count(place):
    plain = compared(place(P))
    for key in (noise(30), "abc"):
        assert compared(place(key), Redactor({"MAPS_API_KEY": key})) == plain
    assert compared(place(shaped()["AIza"])) == compared(place(jwt())) == plain
    request = place(noise(30))
    assert compared(replace(request, headers=(*request.headers, ("X-Api-Key", noise(30))))) == plain


@pytest.mark.parametrize("place", PLACES)
def test_a_doubtful_value_stops_counting_in_an_old_run_once_it_is_declared_or_in_the_environment(place):
    stored = Redactor({}).request(place(noise(30)))
    declared = Declared(fields=("key", "token"), headers=("X-Card-Token",))
    assert compared(stored, declared=declared) == compared(place(noise(31)), declared=declared)
    assert compared(stored, Redactor({"API_KEY": noise(30)})) == compared(place(P))


def test_a_replayed_agent_can_be_given_back_the_doubtful_values_that_it_sent():
    asked, unseen = post(target=f"/kv?key={CREDIBLE[0]}"), noise(30)
    answer = reply(json.dumps({CREDIBLE[0]: 1, "token": unseen}).encode(), headers=(("Location", asked.target),))
    recording, replay = Redactor({}), Redactor({})
    recording.request(asked)
    stored = recording.response(answer)
    assert replay.restored(stored) == stored
    replay.request(asked)
    restored = replay.restored(stored)
    assert json.loads(restored.body) == {CREDIBLE[0]: 1, "token": json.loads(stored.body)["token"]}
    assert restored.headers == answer.headers


def field(*path):
    def pick(response):
        value = json.loads(response.body)
        for step in path:
            value = value[step]
        return value

    return pick


def cookie(response):
    return response.headers[0][1].partition("=")[2]


def answer(value):
    return reply(json.dumps(value).encode())


def in_path(value):
    return post(target=f"/carts/{value}")


def in_prompt(value):
    return post(json.dumps({"prompt": f"it is {value}"}))


LISTED = answer([{"api_key": noise(12, seed)} for seed in range(200)])


@pytest.mark.parametrize(
    ("response", "pick", "use"),
    [
        *((answer({"access_token": token}), field("access_token"), PLACES[2]) for token in ("tok-alpha", "tok-1")),
        (answer({"access_token": "tok-alpha"}), field("access_token"), in_prompt),
        (answer({"password": "correct horse battery"}), field("password"), in_prompt),
        (answer({"password": "Mot de passe"}), field("password"), in_prompt),
        (answer({"token": noise(18)}), field("token"), in_path),
        *(
            (reply(headers=(("Set-Cookie", f"cart={value}"),)), cookie, in_path)
            for value in (noise(16), "42", "c-1042-7")
        ),
        *((LISTED, field(index, "api_key"), in_prompt) for index in (0, 199)),
    ],
)
def test_an_agent_that_passes_on_a_value_from_a_reply_sends_the_same_in_replay(response, pick, use):
    recording = Redactor({})
    stored = recording.response(response)
    assert compared(use(pick(response)), recording) == compared(use(pick(stored)))


def test_the_tokens_of_two_pages_differ():
    redactor = Redactor({})
    first, second = (redactor.response(answer({"token": noise(18, seed)})).body for seed in range(2))
    assert first != second


@pytest.mark.parametrize(
    "value",
    [
        {"password": "Mot de passe", "confirm_password": "Confirmer", "reset_password": "no"},
        {"password": ["This field may not be blank."], "old_password": "Contraseña", "new_password": "password"},
    ],
)
def test_captions_in_a_reply_are_left_alone(value):
    assert Redactor({}).response(answer(value)) == answer(value)


def test_the_echo_of_a_password_that_looks_like_a_caption_is_removed():
    redactor = Redactor({})
    sent('{"password":"Sunshine"}', redactor)
    assert neutral(redactor.response(answer({"password": "Sunshine"})).body.decode()) == json.dumps({"password": P})


def test_a_doubtful_value_that_a_prompt_has_shown_is_left_in_the_reply():
    redactor = Redactor({})
    sent(f"charge {noise(20)}", redactor)
    assert redactor.response(answer({"token": noise(20)})) == answer({"token": noise(20)})
