"""Passwords that people made up. They are not stored, prose keeps its words, and an unchanged agent still matches."""

import json
import os
from dataclasses import replace

import pytest

from playhead_proxy.engine.sdk_steps import redacted_call
from playhead_proxy.match.cursor import Cursor, Hit
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Call, Kind, Step
from playhead_proxy.redact import PLACEHOLDER as P
from playhead_proxy.redact import Declared, Redactor, neutral
from playhead_proxy.redact.placeholders import PRIVATE_KEY
from tests.harness.offline import get, record, replay, says
from tests.unit.redact.samples import FORM, noise, reply, sent

WORDS = ["internationalization", "customer-service", "state-of-the-art"]


def replied(text, redactor=None):
    return neutral((redactor or Redactor({})).response(reply(text.encode())).body.decode())


def sending(*requests):
    return lambda ask, _: [ask(each) for each in requests]


def answer(_):
    return says(1)


def called(redactor=None, **arguments):
    return redacted_call(Step("id", Kind.TOOL, "pay", 1.0, Call(arguments)), redactor or Redactor({}))


def account(redactor=None, **attributes):
    return called(redactor, **{"$self": {"$type": "Account", **attributes}})


def is_served(recorded, now, secrets=Declared()):  # noqa: B008
    return isinstance(Cursor([recorded], RunContext(0), RunContext(0), Rules(secrets=secrets)).take(now), Hit)


@pytest.mark.parametrize("password", ["sunshine", "Tiger", "hunter2", "p@ss!", "4821"])
@pytest.mark.parametrize("name", ["pass", "secret"])
def test_a_plain_value_under_pass_or_secret_is_not_stored(name, password):
    body, hidden = json.dumps({name: password}), json.dumps({name: P})
    assert neutral(sent(body)) == replied(body) == neutral(json.dumps(Redactor({}).value({name: password}))) == hidden
    assert neutral(sent(f"user=jo&{name}={password}", headers=FORM)) == f"user=jo&{name}={P}"


@pytest.mark.parametrize(
    "template",
    [
        "password: §",
        "db:\n  user: app\n  password: §\n  port: 5432\n",
        "users:\r\n  - db_password: '§'  # the old one\r\n",
        'spring.datasource.password: "§"\n',
        "    12\tPOSTGRES_PASSWORD: §\n",
        "DEBUG=1\nexport DB_PASSWORD=§\n",
    ],
)
@pytest.mark.parametrize("password", ["sunshine", "Tiger", "p@ss!", "Ärger"])
@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"content": text})])
def test_a_plain_password_on_a_line_of_settings_is_not_stored(template, password, wrap):
    text = wrap(template.replace("§", password))
    assert neutral(sent(text)) == replied(text) == wrap(template.replace("§", P))


@pytest.mark.parametrize(
    "text",
    [
        '{"pass": "yes", "a": {"pass": "FAILED"}, "b": {"pass": "second"}, "c": {"pass": "2"}, "d": {"pass": 4821}}',
        '{"pass": ["test_login"], "first_pass": "drafting", "a": {"pass": "2026-12-25T14:30"}}',
        '{"secret": "billing-db", "a": {"secret": "none"}, "b": {"secret": "It is in the sauce"}}',
        "--- PASS: TestAbcDefGhiJklMno\nsecret: registry\n",
        "class Login:\n    password: str\n    new_password: SecretStr\n    old_password: Optional[str]\n",
        "login({\n  password: input,\n  newPassword: req.body.value\n})\nf({\n  password: hashedPassword\n})",
        "Args:\n    password: what the user typed\n\nThen type the password: anything\n",
        "password: !vault\nold_password: ${OLD}\nnew_password: Passwort\ndb_password: postgres\npassword: null\n",
        '{"label": "Password: ", "next": "x"}',
        "  -p, --password=name  The password.\n  -W, --password=PASS  Or set --password=$PW or --password=<yours>.",
        'run("mysql --password=" + pw); run("mysql --password="+pw+"x"); run(f"mysql --password={pw}")',
        'parser.add_argument("--password", "dest")',
        "Use the --password option. Mit --password geht es.\nthe old --password behaves\nerror: --password needs one",
        "  --password TEXT  Yours.\n  -p, --password secret-name\n  --password string\nlogin --password $PW",
        "psql -h db --password shop; wget --ask-password host1; login --password --quiet; login --password is gone",
        "Settings(DB_PASSWORD=chosen, OLD_PASSWORD=other)\nf(\n    DB_PASSWORD=chosen,\n)",
        "curl -u user:pass a; curl -u jo:$PW b; curl -u USER:PASSWORD c; curl d; docker run -u 1000:1000 e",
        "get --sort-key created_at --api-key YOUR_KEY --max-tokens 4096",
        '["psql", "--no-password", "shop", "--password", "--quiet", "--token", "ETH"]',
    ],
)
def test_verdicts_code_and_prose_stay(text):
    for each in (text, json.dumps({"content": text})):
        assert sent(each) == replied(each) == each


@pytest.mark.parametrize("password", ["The cat sat on the mat.", "correct horse battery.", "This is my passphrase."])
def test_a_password_that_reads_like_a_sentence_is_not_stored(password):
    body = json.dumps({"password": password})
    assert neutral(sent(body)) == replied(body) == json.dumps({"password": P})


@pytest.mark.parametrize("caption", ["This field is mandatory.", "Must contain a digit.", "I forgot my password"])
def test_a_caption_that_is_a_sentence_stays(caption):
    assert replied(json.dumps({"password": caption})) == json.dumps({"password": caption})


@pytest.mark.parametrize(
    "argv", [["mysql", "--password", "§", "shop"], ["mysql", "--password=§", "-P", 3306], ["curl", "-u", "me:§"]]
)
def test_a_command_in_an_argument_or_an_attribute_loses_its_password(argv):
    def command(password):
        return [each.replace("§", password) if isinstance(each, str) else each for each in argv]

    for step in (called, account):
        assert neutral(repr(step(argv=command("sunshine")))) == repr(step(argv=command(P)))


def test_a_command_that_a_model_asks_for_loses_its_password_too():
    def call(password):
        return json.dumps({"arguments": json.dumps({"argv": ["mysql", "--password", password, "shop"]})})

    assert replied(call("sunshine")) == call(P)


@pytest.mark.parametrize(
    "command",
    [
        "mysql --password=§ shop",
        "mysql --password='§'; ls",
        'x --db-password="§"',
        "mongosh --password § shop",
        "cd app && ./manage.py login --user jo --password §",
        "Run this:\n$ docker login \\\n  --password § \\\n  registry.test",
        "I ran `helm repo add --password §` twice.",
        "Log in with --password '§' first.",
        "PGPASSWORD=§ psql shop",
        "docker run -e POSTGRES_PASSWORD=§ postgres",
        "--password=§",
        "Try login --user jo --password §, then wait.",
        "curl -sSu jo:§ https://api.test/",
        "curl -s -u jo:§ https://api.test/",
        "curl https://api.test/ \\\n  --user 'jo:§'",
    ],
)
@pytest.mark.parametrize("password", ["sunshine", "hunter2", "p@ss!", "@dm,!n", "SUN-shine"])
def test_a_command_in_one_string_loses_its_password(command, password):
    for wrap in (str, lambda text: json.dumps({"arguments": json.dumps({"command": text})})):
        text = wrap(command.replace("§", password))
        assert neutral(sent(text)) == replied(text) == wrap(command.replace("§", P))


@pytest.mark.parametrize("option", ["--api-key", "--apikey", "--client-secret", "--access-token"])
def test_a_random_value_after_an_option_in_one_string_is_not_stored(option):
    assert neutral(sent(f"deploy {option} {noise(32)} now")) == f"deploy {option} {P} now"


@pytest.mark.parametrize("command", ["enrol --ssn § now", "enrol --ssn=§ now"])
def test_a_declared_field_is_not_stored_as_an_option_in_one_string(command):
    redactor = Redactor({}, Declared(fields=("ssn",)))
    assert neutral(sent(command.replace("§", "078-05-1120"), redactor)) == command.replace("§", P)


def test_a_quoted_passphrase_after_an_option_is_not_stored():
    for command in ("login --password '§' shop", 'login --password="§" shop'):
        text = json.dumps({"command": command}, ensure_ascii=False)
        assert neutral(sent(text.replace("§", "plum harbour lamp"))) == text.replace("§", P)


def test_the_other_words_of_a_listed_command_stay():
    value = [["swap", "--token", "ETH", "--key", "theme"], ["-a bullet", "password=password"]]
    assert Redactor({}).value(value) == value


@pytest.mark.parametrize("password", WORDS)
@pytest.mark.parametrize("variable", [{"DB_PASSWORD": "{}"}, {"DATABASE_URL": "postgres://app:{}@db.test/shop"}, {}])
def test_a_long_or_hyphenated_word_stays_in_prose(password, variable):
    redactor = Redactor({name: value.format(password) for name, value in variable.items()})
    assert replied(json.dumps({"password": password}), redactor) == json.dumps({"password": P})
    assert replied(f"Ask about {password}.", redactor) == f"Ask about {password}."
    assert replied(f"The password is {password}.", redactor) == f"The password is {P}."


@pytest.mark.parametrize("password", ["correcthorsebatterystaple", "correct-horse-battery", "plum-harbour-4471"])
def test_a_passphrase_is_still_removed_from_prose(password):
    assert replied(f"{password} is wrong", Redactor({"DB_PASSWORD": password})) == f"{P} is wrong"


@pytest.mark.parametrize("password", WORDS)
@pytest.mark.parametrize("was_blanked", [False, True])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_such_a_word_matches_whether_or_not_the_run_has_it_in_prose(password, was_blanked, is_elsewhere, monkeypatch):
    def agent(ask, environ):
        ask(get("/chat", {"prompt": f"please log in to the database with {environ['DB_PASSWORD']} and sell 10"}))

    environ = {"DB_PASSWORD": password}
    recording = record(agent, answer, environ)
    if was_blanked:
        everywhere, (step,) = Redactor(environ, Declared(env=("DB_PASSWORD",))), recording.steps
        recording = replace(recording, steps=[replace(step, input=everywhere.request(step.input))])
    if is_elsewhere:
        monkeypatch.setattr(PRIVATE_KEY, "_value", os.urandom(32))
    assert replay(recording, agent).told == replay(recording, agent, environ).told == [1]


def test_a_run_that_has_such_a_value_in_the_clear_still_matches():
    asked = get(body={"pass": "sunshine", "config": "password: moonlight"})
    recording = record(sending(asked), answer)
    older = replace(recording, steps=[replace(recording.steps[0], input=asked)])
    assert replay(older, sending(asked), exact=True).told == [1]


@pytest.mark.parametrize(
    "place",
    [
        lambda value: get(body={"pass": value}),
        lambda value: get(body={"secret": value}),
        lambda value: get(body={"arguments": json.dumps({"pass": value})}),
        lambda value: get(f"/lift?pass={value}"),
        lambda value: get(body={"command": f"mysql --password {value}"}),
    ],
)
def test_another_value_under_such_a_name_is_no_rotated_credential(place):
    recording = record(sending(place("gold")), answer)
    assert replay(recording, sending(place("silver"), get("/lift"), place("gold"))).told == ["miss", "miss", 1]


def test_a_variable_under_such_a_name_may_still_be_rotated():
    def agent(ask, environ):
        ask(get(body={"secret": environ["APP_SECRET"]}))

    recording = record(agent, answer, {"APP_SECRET": "sunshine"})
    assert replay(recording, agent).told == replay(recording, agent, {"APP_SECRET": "moonlight"}).told == [1]


@pytest.mark.parametrize(("name", "one", "other"), [("pin", "1", "2"), ("_card_pin", 4821, 4822), ("secret", "a", "b")])
def test_an_instance_with_another_pin_is_another_instance(name, one, other, monkeypatch):
    recorded = account(**{name: one})
    assert is_served(recorded, account(**{name: one}))
    assert not is_served(recorded, account(**{name: other}))
    assert is_served(recorded, account(**{name: other}), Declared(fields=(name,)))
    monkeypatch.setattr(PRIVATE_KEY, "_value", os.urandom(32))
    assert is_served(recorded, account(**{name: one}))


def test_a_declared_variable_of_an_mcp_server_may_be_rotated_whatever_its_name():
    secrets = Declared(env=("PIN",))

    def server(pin, place="$environment"):
        return called(Redactor({}, secrets), **{place: {"PIN": pin}})

    assert is_served(server("gold"), server("silver"), secrets)
    assert not is_served(server("gold", "card"), server("silver", "card"), secrets)


def test_a_random_secret_in_an_instance_may_be_rotated():
    assert is_served(account(secret=noise(32, 1)), account(secret=noise(32, 2)))


def test_a_kept_name_is_left_alone_in_an_instance():
    attributes = {"pin": "A7", "stripe_key": noise(24), "auth": ["jo", "basic"], "creds": {"region": noise(20)}}
    redactor = Redactor({}, Declared(keep=("PIN", "stripe_key", "auth", "region")))
    stored = account(redactor, **attributes, pw="sunshine").input.arguments["$self"]
    assert json.loads(neutral(json.dumps(stored))) == {"$type": "Account", **attributes, "pw": P}


@pytest.mark.parametrize("form", ['Token token="{}"', "Token token={}", "Bearer {}:x", 'Token token="{}", id="7"'])
@pytest.mark.parametrize("tokens", [("short", "other"), ("marketing", "accounting")])
def test_a_short_token_inside_a_credential_header_matches_its_dummy(form, tokens):
    def asks(*names):
        return lambda ask, environ: [ask(get(authorization=form.format(environ[name]))) for name in names]

    environ, numbers = dict(zip(("A_API_TOKEN", "B_API_TOKEN"), tokens, strict=True)), iter([1, 2])
    recording = record(asks(*environ), lambda _: says(next(numbers)), environ)
    assert not any(token in repr(recording) for token in tokens)
    for now in ({}, environ):
        assert replay(recording, asks(*reversed(environ)), now, exact=True).told == [2, 1]
