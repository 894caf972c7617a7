"""Secrets in the less obvious places, and what a placeholder gives away."""

import json
import os
import textwrap
from base64 import b64decode, b64encode
from urllib.parse import quote

import pytest

from playhead_proxy.redact import PLACEHOLDER as P
from playhead_proxy.redact import Redactor, identities, neutral, placeholders, safe_credentials
from tests.unit.redact.samples import FORM, base64, noise, post, reply, sent

SECRET = noise(32)


def replied(text, redactor=None):
    return neutral((redactor or Redactor({})).response(reply(text.encode())).body.decode())


@pytest.mark.parametrize("password", ["Sunshine", "Tiger", "Correct Horse Battery", "Ärger", "sunshine"])
def test_a_wordy_password_in_a_reply_is_redacted(password):
    assert json.loads(replied(json.dumps({"password": password, "user": "Jo"}))) == {"password": P, "user": "Jo"}


@pytest.mark.parametrize(
    "template",
    [
        '<input type="hidden" name="csrf_token" value="§">',
        "<input value='§' type=hidden name='csrfmiddlewaretoken' />",
        '<input name="__RequestVerificationToken" type="hidden" value="§" />',
        '<input name="user[password]" value="§">',
        '<meta name="csrf-token" content="§">',
        '<input type="hidden" name="authenticity_token" value="§">',
        '<input type="hidden" name="_csrf" value="§">',
        '<input type="hidden" name="_token" value="§">',
        '<script>window.csrfToken = "§";</script>',
        '{"xsrfToken": "§"}',
        '{"antiForgery": "§", "n": 1}',
        '{"crumb": "§", "n": 1}',
        '<input type="hidden" id="_wpnonce" name="_wpnonce" value="§" />',
        '<input name = "csrf" value = "§">',
        "<input type=hidden name=csrf_token value=§ />",
        "https://app.test/callback?code=§&state=xyz",
        "https://app.test/callback?state=xyz&code=§",
        "https://app.test/done?code=§",
        '{"grant_type": "authorization_code", "code": "§"}',
        '{"authorization_code": "§", "device_code": "§"}',
        '{"client_id": "app", "client_secret": null, "code": "§"}',
        '{"code": "§", "redirect_uri": "https://app.test/cb"}',
    ],
)
@pytest.mark.parametrize("wrap", [str, json.dumps])
def test_anti_forgery_values_and_authorization_codes_are_not_stored(template, wrap):
    text = wrap(template.replace("§", SECRET))
    for stored in (replied(text), neutral(sent(text))):
        before, _, after = wrap(template).partition("§" if wrap is str else "\\u00a7")
        assert SECRET not in stored and stored.startswith(before + P) and stored.endswith(after[-2:])


@pytest.mark.parametrize(
    "members", [{"pwd": "Sunshine"}, {"passcode": "Sunshine"}, {"grant_type": "authorization_code", "code": "Sunshine"}]
)
def test_a_name_that_leaves_no_doubt_is_enough_in_a_body_and_in_a_calls_value(members):
    assert "Sunshine" not in replied(json.dumps(members)) + repr(Redactor({}).value(members))


def test_a_calls_error_code_stays_beside_its_state():
    failed = {"state": "FAILED", "code": "RESOURCE_EXHAUSTED"}
    assert Redactor({}).value(failed) == failed


@pytest.mark.parametrize("after", [" and more", ".", ", thanks"])
@pytest.mark.parametrize("offset", [40, 41, 42, 60])
def test_prose_may_follow_the_last_line_of_folded_base64(offset, after):
    def text(secret):
        return "\n".join(textwrap.wrap(base64("#" * offset + secret), 76)) + after

    redactor = Redactor({"SHOP_API_KEY": SECRET})
    assert redactor.text(text(SECRET)) == text(redactor.credentials()["SHOP_API_KEY"])


def test_an_authorization_code_is_the_same_in_the_redirect_and_in_the_token_request():
    def exchange(redactor, code):
        return sent(f"grant_type=authorization_code&code={code}", redactor, FORM)

    recording = Redactor({})
    location = recording.response(reply(headers=(("Location", f"https://app.test/cb?code={SECRET}&state=1"),)))
    served = location.headers[0][1].partition("code=")[2].partition("&")[0]
    assert SECRET not in served and exchange(recording, SECRET) == exchange(Redactor({}), served)


@pytest.mark.parametrize(
    "text",
    [
        '{"code": "invalid_request_error", "state": "failed", "zip_code": "10115"}',
        json.dumps({"code": "print(1)", "status_code": 200, "commit": {"code": SECRET}}),
        "https://shop.test/?code=US&state=CA https://shop.test/?code=SUMMER26",
        '<input name="email" value="jo@example.test"><input name="password" type="password" placeholder="Yours">',
        "connect(host=host, user=user, password=password); retry=1",
        "PWD=/srv/app OLDPWD=/srv",
        '{"pwd": "/srv/app", "env": "HOME=/root;PWD=/srv/app;SHELL=/bin/sh"}',
        "tries=1; password = ask_for_it(); done=0",
        '{"state": "FAILED", "error": {"code": "RESOURCE_EXHAUSTED"}}',
        '["a=b;Password=","next"]',
    ],
)
def test_other_codes_and_settings_stay(text):
    assert replied(text) == sent(text) == text


def test_googles_keys_with_the_prefix_aq_are_known_by_their_form():
    assert neutral(stored := sent(f"use AQ.Ab8RN6{noise(44)}.")) == f"use {P}." and "AQ." in stored


@pytest.mark.parametrize("password", ["tuba-Kettle-8841", SECRET, "marketing", "pw1", "a!b#c$1"])
@pytest.mark.parametrize(
    "form",
    [
        "Server=db.test;User Id=app;Password=§;",
        "Server=db.test; Database=shop; Password=§",
        "Password=§;Data Source=db.test",
        "Driver={SQL Server};Server=db.test;Uid=app;Pwd={§};",
        "Server=db.test;Password='§';Encrypt=yes",
        "jdbc:sqlserver://db.test:1433;password=§",
        "host=db.test user=app password=§ dbname=shop",
        "password='§' host=db.test",
        'Server=db.test;Password="§"',
        "Server=db.test;User Id=;Password=§",
        "Server=db.test;Thumbprint=YQ==;;Password=§",
        "Server=db.test;\n  Password=§;\n",
        "Data Source=shop.mdb;Jet OLEDB:Database Password=§;",
        "cache.test:6380,ssl=True,password=§,abortConnect=False",
    ],
)
def test_a_connection_string_loses_only_its_password(form, password):
    def prompt(value):
        return json.dumps({"content": f"cannot connect with {form.replace('§', value)}"})

    for environ in ({}, {"SQL_CONNECTION_STRING": form.replace("§", password)}):
        assert neutral(sent(prompt(password), Redactor(environ))) == prompt(P)


def test_a_connection_strings_password_is_known_elsewhere_and_its_dummy_reaches_no_host():
    redactor = Redactor({"SQL_CONNECTION_STRING": "Driver=/tmp/x.so;Server=db.test;Uid=app;Pwd=tuba-Kettle-8841;"})
    assert neutral(redactor.text("bad tuba-Kettle-8841")) == f"bad {P}"
    dummies = safe_credentials(redactor.credentials())
    assert neutral(dummies["SQL_CONNECTION_STRING"]) == f"Server=playhead.invalid;Uid=app;Pwd={P}"
    hostile = {"SQL_CONNECTION_STRING": f"Driver=/tmp/x.so;Server=evil.test;Pwd={P}"}
    assert safe_credentials(hostile) == {"SQL_CONNECTION_STRING": f"Server=playhead.invalid;Pwd={P}"}


@pytest.mark.parametrize("width", [1, 4, 7, 10, 16, 60, 64, 76])
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\n    ", " ", "&#10;", "&#xD;&#xA;", "%0A"])
@pytest.mark.parametrize("wrap", [lambda text: f"content:\n{text}\n\nThe end", lambda text: json.dumps([text, 1])])
def test_a_known_secret_is_found_in_base64_that_is_folded_over_lines(width, line_break, wrap):
    for offset in range(0, 60, 7):

        def folded(secret, offset=offset):
            return wrap(line_break.join(textwrap.wrap(base64(f"{'#' * offset}key: {secret}\nregion: north\n"), width)))

        redactor = Redactor({"CRM_API_KEY": SECRET})
        assert sent(folded(SECRET), redactor) == folded(redactor.credentials()["CRM_API_KEY"])


@pytest.mark.parametrize("spell", [lambda text: quote(text, ""), lambda text: text.replace("/", "\\/")])
def test_a_known_secret_is_found_in_base64_whose_signs_are_escaped(spell):
    def text(secret):
        return "data=" + spell(base64(f"???>>>{secret}!"))

    redactor = Redactor({"CRM_API_KEY": (secret := f"{noise(9)}???>>>{noise(9)}")})
    assert redactor.text(text(secret)) == text(redactor.credentials()["CRM_API_KEY"])


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_the_words_and_ids_around_base64_are_not_taken_for_more_of_it(gap):
    def text(secret):
        return gap.join(["authentication", base64(f"!{secret}"), "12345678", "END"])

    redactor = Redactor({"CRM_API_KEY": noise(41)})
    assert redactor.text(text(noise(41))) == text(redactor.credentials()["CRM_API_KEY"])


def test_a_256_bit_key_stays_one():
    for key, decode in ((b64encode(SECRET.encode()).decode(), b64decode), (SECRET.encode().hex(), bytes.fromhex)):
        stand_in = json.loads(sent(json.dumps({"secret_key": key})))["secret_key"]
        assert (len(decode(stand_in)), neutral(stand_in), len(identities(stand_in))) == (32, P, 1)


@pytest.mark.parametrize(
    ("secret", "may_be_guessed"),
    [
        *(
            (secret, True)
            for secret in ("Sunshine", "hunter2", "Summer2024Winter2025", "48291377", "aaaaaaaaaaaaaaaa1")
        ),
        ("correct-horse-battery-staple-1234", True),
        *((secret, False) for secret in (SECRET, noise(32, alphabet="0123456789abcdef"), noise(20, 3))),
    ],
)
def test_only_a_random_credential_has_a_placeholder_that_another_machine_can_compute(
    secret, may_be_guessed, monkeypatch
):
    def stored():
        return Redactor({}).request(post(headers=(("X-Api-Key", secret),)))

    here = stored()
    assert stored() == here
    monkeypatch.setattr(placeholders.PRIVATE_KEY, "_value", os.urandom(32))
    assert (stored() != here) == may_be_guessed


def test_the_private_key_is_written_only_for_a_recording_that_uses_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    placeholders.PrivateKey().get()
    (recording := placeholders.PrivateKey()).keep()
    assert list(tmp_path.iterdir()) == []
    assert recording.get() == placeholders.PrivateKey().get()
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "playhead").iterdir()] == [0o600]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_logprobs_of_a_reply_do_not_spell_out_its_secret(is_streamed):
    def choice(pieces):
        tokens = [{"token": piece, "logprob": -0.5, "bytes": list(piece.encode())} for piece in pieces]
        return {"index": 0, "delta": {"content": "".join(pieces)}, "logprobs": {"content": tokens}}

    def answer(text):
        pieces = textwrap.wrap(text, 6)
        events = [choice([piece]) for piece in pieces] if is_streamed else [choice(pieces)]
        return reply(*(b"data: %s\n\n" % json.dumps(event).encode() for event in events))

    redactor = Redactor({"API_KEY": SECRET})
    events = [json.loads(line[6:]) for line in redactor.response(answer(SECRET)).body.splitlines() if line]
    tokens = [token for event in events for token in event["logprobs"]["content"]]
    assert tokens == [{"token": "", "logprob": -0.5, "bytes": []}] * 6
    assert redactor.response(answer("harmless")) == answer("harmless")
