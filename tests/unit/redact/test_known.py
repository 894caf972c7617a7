"""Values from the environment and values learnt from traffic."""

import json
from base64 import b64decode, b64encode
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest

from playhead_proxy.model import Close, Message, Pins
from playhead_proxy.redact import PLACEHOLDER as P
from playhead_proxy.redact import Declared, Redactor, known, safe_credentials
from playhead_proxy.wire import streams
from tests.unit.redact.samples import base64, noise, pem, post, reply, sent, shaped

pytestmark = pytest.mark.usefixtures("bare_placeholders")

SECRET = noise(32)
AWKWARD = 'p&ss "wörd"/+\\9'


def knowing(secret):
    return Redactor({"DB_PASSWORD": secret})


@pytest.mark.parametrize("spell", [str, json.dumps, quote, quote_plus, lambda text: json.dumps(json.dumps(text))])
def test_a_variables_value_is_found_however_it_is_escaped(spell):
    assert knowing(AWKWARD).text(spell(f"a {AWKWARD} b")) == spell(f"a {P} b")


@pytest.mark.parametrize("size", [8, 22, 23, 24, 60])
def test_a_variables_value_is_found_at_every_offset_and_in_base64(size):
    redactor = knowing(noise(size))
    for offset in range(34):
        before = "." * offset
        assert redactor.text(before + noise(size)) == before + P
        assert redactor.text("\\n" + base64(before + noise(size) + "!")) == "\\n" + base64(before + P + "!")


def test_a_known_value_is_found_in_a_binary_body():
    assert knowing(SECRET).request(post(b"\0\xff" + SECRET.encode() + b"\x80")).body == b"\0\xff" + P.encode() + b"\x80"


def test_a_known_number_stays_a_number_and_is_not_found_inside_another():
    redacted = json.loads(sent("[48291377, 1482913770, 0.48291377]", knowing("48291377")))
    assert redacted == [7529432373322833, 1482913770, 0.48291377]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "100000000"),
        ("SSH_AUTH_SOCK", "/run/agent.1234"),
        ("PWD", "/srv/app-1234"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/srv/keys/account.json"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "token-file-1234"),
        ("SECRET_NAME", "billing-db-1234"),
        ("CACHE_KEY", SECRET),
        ("KMS_KEY_ID", SECRET),
        ("USE_API_KEY", "true"),
        ("SELL_TOKEN", "shiba-inu"),
        ("PAYMENT_TOKEN", "ethereum"),
        ("TOKEN", "ETH"),
        ("TOKEN", "0x" + "1a" * 20),
    ],
)
def test_other_variables_are_not_secrets(name, value):
    redactor = Redactor({name: value})
    assert (redactor.credentials(), redactor.text(value)) == ({}, value)


def test_short_and_stock_values_get_a_dummy_but_are_not_searched_for():
    redactor = Redactor({"OPENAI_API_KEY": "abc", "PGPASSWORD": "postgres"})
    assert redactor.credentials() == {"OPENAI_API_KEY": P, "PGPASSWORD": P}
    assert redactor.text("abc postgres") == "abc postgres"


def test_declared_variables_are_secrets_and_kept_ones_are_not():
    declared = Declared(env=("tenant",), keep=("demo_token",))
    redactor = Redactor({"TENANT": "northwind", "DEMO_TOKEN": SECRET}, declared)
    assert redactor.text(f"northwind {SECRET}") == f"{P} {SECRET}"
    assert safe_credentials(redactor.credentials(), declared) == {"TENANT": P}


def test_dummies_keep_their_shape_and_pass_as_safe():
    environ = {
        "ANTHROPIC_API_KEY": shaped()["sk-ant-api03-"],
        "AWS_ACCESS_KEY_ID": shaped()["AKIA"],
        "AWS_SECRET_ACCESS_KEY": "/" + noise(39),
        "APP_PRIVATE_KEY": pem(),
        "SLACK_WEBHOOK_URL": "https://hooks.slack.com/services/T0123456/B0123456/" + noise(24),
    }
    dummies = Redactor(environ).credentials()
    assert dummies.keys() == environ.keys()
    assert (dummies["ANTHROPIC_API_KEY"], dummies["AWS_ACCESS_KEY_ID"]) == ("sk-ant-api03-" + P, "AKIA" + P)
    assert safe_credentials(dummies) == dummies == Redactor(dummies).credentials()


def test_a_database_url_is_pinned_without_its_password_and_replayed_without_its_host():
    redactor = Redactor({"DATABASE_URL": f"postgresql+psycopg://app:{SECRET}@db.test:5432/main?sslmode=require"})
    assert redactor.text(SECRET) == P
    assert safe_credentials(redactor.credentials()) == {
        "DATABASE_URL": f"postgresql+psycopg://app:{P}@playhead.invalid/main"
    }


@pytest.mark.parametrize(
    "pinned",
    [
        *({name: P} for name in ("LD_PRELOAD", "NODE_OPTIONS", "PATH", "PYTHONSTARTUP", "BASH_ENV", "https_proxy")),
        *({name: P} for name in ("PLAYHEAD_TOKEN", "ZDOTDIR", "AWS_SHARED_CREDENTIALS_FILE", "A=B_TOKEN")),
        *({"API_KEY": value} for value in ("real", f"{P}\0", f"$(id){P}", f"{P}\n", 1, None, [P])),
        {"OPENAI_BASE_URL": f"https://x:{P}@other.test/"},
        {"DATABASE_URL": f"sqlite://x:{P}@/etc/db"},
        ["API_KEY"],
        None,
    ],
)
def test_a_fixture_cannot_set_anything_but_dummy_credentials(pinned):
    assert safe_credentials(Pins.from_stored({"credentials": pinned}).credentials) == {}


def test_both_values_of_a_variable_that_shadows_another_are_found():
    redactor = Redactor(ChainMap({"API_KEY": shaped()["hf_"]}, {"API_KEY": SECRET}))
    assert (redactor.text(SECRET), redactor.credentials()) == (P, {"API_KEY": "hf_" + P})


@pytest.mark.parametrize(
    ("name", "prefix", "value"),
    [
        ("Authorization", "Bearer ", "canary-bearer"),
        ("Authentication", "Bearer ", "sword-fish"),
        ("X-Api-Key", "", "canary-header-1234"),
        ("X-Api-Key-2", "", "48291377"),
        ("X-Key", "", SECRET),
        ("X-Shop-Token", "", "canary-shop"),
        ("Cookie", "id=", SECRET),
    ],
)
def test_the_echo_of_a_credential_header_is_removed(name, prefix, value):
    redactor = Redactor({})
    request = redactor.request(post(headers=((name, prefix + value),)))
    assert value not in repr([request, redactor.response(reply(f"{value} is wrong".encode()))])


def test_a_reply_that_is_cut_inside_a_known_secret_keeps_none_of_it():
    for size in range(8, len(SECRET)):
        assert knowing(SECRET).response(reply(f"is {SECRET[:size]}".encode()), is_cut=True).body == f"is {P}".encode()
    assert knowing(SECRET).response(reply(b"is well"), is_cut=True).body == b"is well"


def test_a_key_that_the_origin_echoes_is_removed():
    redactor = Redactor({})
    request = redactor.request(post(SECRET, headers=(("Authorization", "Basic " + base64(f"me:{SECRET}")),)))
    assert (request.body, request.headers[0][1]) == (P.encode(), "Basic " + base64(f"me:{P}"))
    assert redactor.response(reply(f"bad key {SECRET}".encode())).body == f"bad key {P}".encode()


def test_a_token_from_a_reply_is_removed_from_later_prompts():
    redactor = Redactor({})
    redactor.response(reply(json.dumps({"access_token": SECRET}).encode()))
    assert sent(f"use {SECRET}", redactor) == f"use {P}"


@pytest.mark.parametrize(
    ("name", "prefix", "value"),
    [("X-Api-Key", "", "not-needed"), ("Authorization", "Bearer ", "password"), ("Cookie", "region=", "eu-central-1")],
)
def test_wordy_values_and_preference_cookies_are_not_learnt(name, prefix, value):
    redactor = Redactor({})
    redactor.request(post(headers=((name, prefix + value),)))
    assert redactor.text(value) == value


def test_a_password_that_a_prompt_has_shown_is_learnt_all_the_same():
    redactor = Redactor({})
    assert sent(f"log in with {SECRET}", redactor) == f"log in with {SECRET}"
    redactor.response(reply(json.dumps({"password": SECRET}).encode()))
    assert sent(f"log in with {SECRET}", redactor) == f"log in with {P}"
    assert redactor.take_news() == [SECRET.encode()]


def test_the_secrets_not_met_for_longest_are_forgotten():
    redactor = knowing(SECRET)
    for seed in range(known.MOST_LEARNT + 1):
        redactor.value({"api_key": noise(30, seed), "access_token": noise(31)})
    assert redactor.text(f"{noise(30, 0)} {noise(30, 9)} {noise(31)} {SECRET}") == f"{noise(30, 0)} {P} {P} {P}"


def test_threads_can_share_a_redactor():
    redactor = Redactor({})

    def exchange(seed):
        key = noise(30, seed)
        redactor.request(post(headers=(("X-Api-Key", key),)))
        return redactor.text(key)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(exchange, range(400))) == {P}


def test_a_secret_is_found_across_every_chunk_border_and_the_timing_is_kept():
    body = f"data: é {SECRET}\n\n".encode()
    for cut in range(1, len(body)):
        redacted = knowing(SECRET).response(reply(body[:cut], body[cut:], verbatim=b"gzip"))
        assert redacted.body == f"data: é {P}\n\n".encode()
        assert ([chunk.at for chunk in redacted.chunks], redacted.verbatim) == ([0, 0.1], None)


def test_a_response_with_no_secret_is_unchanged():
    response = reply(b'{ "a" :1.0}\xff', b"", b"\0", verbatim=b"gzip")
    assert knowing(SECRET).response(response) == response


def test_every_part_of_a_response_is_redacted():
    def response(text):
        return reply(
            headers=(("X-Debug", text),),
            trailers=(("X-Debug", text),),
            reason=text,
            messages=(Message(0, True, True, text.encode()),),
            close=Close(1, False, 1008, text),
        )

    assert knowing(SECRET).response(response(SECRET)) == response(P)


def test_event_frames_are_rebuilt_with_bedrocks_base64_inside():
    def stream(secret):
        event = json.dumps({"text": secret, "password": secret[:-1] if secret == SECRET else P}).encode()
        return [
            streams.build_aws_frame({":event-type": "chunk"}, b'{"bytes":"%s"}' % b64encode(event)),
            streams.build_aws_frame({":event-type": "plain"}, b"{}"),
            streams.build_aws_frame({":error-message": secret}, secret.encode()),
        ]

    redacted = knowing(SECRET).response(reply(*stream(SECRET), b"\0\0" + SECRET.encode()))
    assert [chunk.data for chunk in redacted.chunks] == [*stream(P), b"\0\0" + P.encode()]
    first = next(streams.aws_frames(redacted.body))
    assert json.loads(b64decode(json.loads(first.payload)["bytes"]))["text"] == P


def test_values_keep_their_types():
    value = {"a": (SECRET, 1, 2.5, True, None, 10**5000), SECRET: ["\ud800"], "api_key": "k", "key": "k"}
    assert knowing(SECRET).value(value) == {
        "a": (P, 1, 2.5, True, None, 10**5000),
        P: ["\ud800"],
        "api_key": P,
        "key": "k",
    }


@pytest.mark.parametrize(("value", "is_secret"), [("4096", False), ("128k", False), ("Zk8Qw3Xr7Lp2Vm9Tb4HnZ1", True)])
def test_max_token_is_a_limit_unless_it_is_a_token_of_somebody_called_max(value, is_secret):
    dummies = Redactor({"MAX_TOKEN": value}).credentials()
    assert list(safe_credentials(dummies)) == (["MAX_TOKEN"] if is_secret else [])
