"""Neither redaction nor the passing of time changes what a replayed agent reads, or makes it miss."""

import gzip
import json
import os
import tarfile
import time
from base64 import b64decode, b64encode
from email.utils import formatdate, parsedate_to_datetime
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest

from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Outcome, Value
from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.redact.placeholders import PRIVATE_KEY
from playhead_proxy.session import pins
from tests.harness.offline import coordinator, get, handler_of, record, replay, says
from tests.unit.engine.test_credentials import claims_in, jwt, numbering, sending
from tests.unit.engine.test_decisions import played
from tests.unit.redact.samples import noise, shaped

DAY = 86400
KEY = noise(32)


@pytest.fixture
def move_to_another_machine(monkeypatch):
    return lambda: monkeypatch.setattr(PRIVATE_KEY, "_value", os.urandom(32))


def test_an_ordinary_word_is_redacted_where_it_is_a_password_and_left_in_prose():
    def agent(ask, environ):
        ask(get("/login", {"password": environ["DB_PASSWORD"]}))
        ask(get("/chat", {"prompt": "ask the marketing team", "note": f"the password is {environ['DB_PASSWORD']}"}))

    recording = record(agent, lambda _: says("the marketing team"), {"DB_PASSWORD": "marketing"})
    assert repr(recording).count("marketing") == repr(recording).count("the marketing team") == 3
    for now in ({}, {"DB_PASSWORD": "marketing"}):
        assert replay(recording, agent, now).told == ["the marketing team"] * 2


@pytest.mark.parametrize("password", ["marketing", "hunter2"])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_dummy_matches_the_word_that_was_left_in_a_prompt(password, is_elsewhere, move_to_another_machine):
    def agent(ask, environ):
        ask(get("/chat", {"prompt": f"log in with {environ['DB_PASSWORD']} and sell 10"}))

    recording = record(agent, numbering(), {"DB_PASSWORD": password})
    if is_elsewhere:
        move_to_another_machine()
    assert replay(recording, agent).told == [1]


@pytest.mark.parametrize("secret", [KEY, "tuba-Kettle-8841", 'p&ss"wörd/9'])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_value_that_only_the_recording_knew_as_a_secret_still_matches(secret, is_elsewhere, move_to_another_machine):
    def quoting(value, amount=10):
        return sending(get("/chat", {"prompt": f"the file says {value}, so sell {amount}"}))

    recording = record(quoting(secret), numbering(), {"SHOP_PASSWORD": secret})
    if is_elsewhere:
        move_to_another_machine()
    again = replay(recording, quoting(secret))
    assert again.told == [1]
    assert secret.encode() not in again.ledger.transcript.step(0).input.body
    assert replay(recording, quoting(secret, 9000)).told == ["miss"]
    if not is_elsewhere or secret == KEY:
        assert replay(recording, quoting(secret[::-1])).told == ["miss"]


def test_a_value_that_only_the_replay_has_learnt_still_matches():
    prompt = get("/chat", {"prompt": f"look up {KEY} please"})
    recording = record(sending(get(x_api_key=noise(32, "old")), prompt), numbering())
    assert replay(recording, sending(get(x_api_key=KEY), prompt)).told == [1, 2]


def test_a_database_urls_dummy_is_read_as_the_recorded_url():
    def agent(ask, environ):
        ask(get("/chat", {"prompt": f"cannot reach {environ['DATABASE_URL']}"}))

    recording = record(
        agent, numbering(), {"DATABASE_URL": f"postgresql://app:{KEY}@db.test:5432/shop?sslmode=require"}
    )
    assert replay(recording, agent, exact=True).told == [1]


def netstrings(*values):
    return b"".join(b"%d:%s," % (len(value), value) for value in values)


def from_netstrings(data):
    while data:
        size, _, rest = data.partition(b":")
        yield rest[: int(size)]
        data = rest[int(size) :].removeprefix(b",")


def protobuf(*values):
    return b"".join(bytes([8 * field + 2, len(value)]) + value for field, value in enumerate(values, 1))


def from_protobuf(data):
    while data:
        yield data[2 : 2 + data[1]]
        data = data[2 + data[1] :]


def sized_json(*values):
    return json.dumps({"size": len(values[0]), "data": b"".join(values).decode()}).encode()


def from_sized_json(data):
    body = json.loads(data)
    return body["data"][: body["size"]].encode(), body["data"][body["size"] :].encode()


@pytest.mark.parametrize("secret", [noise(9) + "7", noise(20), noise(32), noise(77), shaped()["sk-proj-"]])
@pytest.mark.parametrize(
    ("write", "read"),
    [
        (netstrings, from_netstrings),
        (protobuf, from_protobuf),
        (sized_json, from_sized_json),
        (lambda *values: b64encode(protobuf(*values)), lambda data: from_protobuf(b64decode(data))),
    ],
)
def test_a_reply_that_counts_its_bytes_still_parses_and_its_token_can_be_used(secret, write, read):
    seen = []

    def agent(ask, _):
        token, rest = read(ask(get("/token")).body)
        seen.append((len(token), rest))
        ask(get(authorization=f"Bearer {token.decode()}"))

    reply = says(write(secret.encode(), b"north"))
    recording = record(agent, lambda asked: reply if "token" in asked.path else says(1), {"SHOP_API_KEY": secret})
    again = replay(recording, agent, exact=True)
    assert seen == [(len(secret), b"north")] * 2
    assert not isinstance(again.replies[1], Miss)
    assert secret.encode() not in b"".join(read(again.replies[0].body))


@pytest.mark.parametrize(
    "write",
    [
        protobuf,
        lambda value: b'{"data": "%s"}' % b64encode(protobuf(value, b"north")),
        lambda value: b'<key length="%d">%s</key>' % (len(value), value),
        lambda value: b"<r><size>%d</size><v>%s</v></r>" % (len(value), value),
        lambda value: b"len=%d&v=%s" % (len(value), value),
    ],
)
def test_a_reply_keeps_its_size_where_the_count_is_in_markup_a_form_or_bytes_that_pass_for_text(write):
    body = write((secret := noise(40)).encode())
    recording = record(sending(get()), lambda _: says(body), {"SHOP_API_KEY": secret})
    served = replay(recording, sending(get())).replies[0].body
    assert served != body and len(served) == len(body)


def test_a_token_that_is_kept_from_expiring_keeps_its_lifetime():
    start = int(time.time() - DAY)
    reply = says({"access_token": jwt(sub="a", iat=start, nbf=start, exp=start + 3600)})
    served = replay(record(sending(get()), lambda _: reply, ago=DAY), sending(get()))
    claims = claims_in(served.told[0]["access_token"])
    assert claims["exp"] - 3600 == claims["iat"] == claims["nbf"] <= time.time() < claims["exp"]


@pytest.mark.parametrize(("lifetime", "ago", "left"), [(4, DAY, 4), (3600, 2 * DAY, 3600), (30 * DAY, DAY, 29 * DAY)])
def test_a_cookie_and_a_token_that_were_valid_then_are_valid_now(lifetime, ago, left):
    end = int(time.time() - ago + lifetime)
    reply = says(
        {"access_token": jwt(sub="a", exp=end)}, set_cookie=f"c=EUR; Expires={formatdate(end, usegmt=True)}; a"
    )
    served = replay(record(sending(get()), lambda _: reply, ago=ago), sending(get()))
    cookie = parsedate_to_datetime(served.replies[0].headers[0][1].partition("Expires=")[2].removesuffix("; a"))
    for expiry in (cookie.timestamp(), claims_in(served.told[0]["access_token"])["exp"]):
        assert time.time() < expiry == pytest.approx(time.time() + left, abs=60)


@pytest.mark.parametrize("date", ["Thu, 01 Jan 1970 00:00:00 GMT", "Wed, 21-Oct-2099 07:28:00 GMT", "soon"])
def test_a_cookie_that_was_deleted_or_is_far_from_its_end_stays_as_it_was(date):
    reply = says(1, set_cookie=f"c=EUR; expires={date}")
    assert replay(record(sending(get()), lambda _: reply, ago=DAY), sending(get())).replies[0].headers == reply.headers


def test_a_variables_token_is_given_with_its_claims_and_unexpired():
    seen = []

    def agent(ask, environ):
        seen.append(claims_in(environ["SHOP_API_TOKEN"]))
        ask(get(authorization="Bearer " + environ["SHOP_API_TOKEN"]))

    environ = {"SHOP_API_TOKEN": jwt(sub="a", exp=int(time.time() - DAY + 3600))}
    assert replay(record(agent, numbering(), environ, ago=DAY), agent, exact=True).told == [1]
    assert seen[1]["sub"] == "a" and seen[1]["exp"] > time.time()


def test_a_variables_token_keeps_its_times_under_the_recorded_clock():
    times = {"iat": int(time.time() - DAY), "exp": int(time.time() - DAY + 3600)}
    run = record(sending(), numbering(), {"SHOP_API_TOKEN": jwt(**times)}, ago=DAY).run
    assert claims_in(pins.restored_variables(run, {}, Declared(), recorded_clock=True)["SHOP_API_TOKEN"]) == times


def zipped(content):
    with ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr(ZipInfo(".env"), content, ZIP_DEFLATED)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := BytesIO()), mode="w") as archive:
        (entry := tarfile.TarInfo(".env")).size = len(content)
        archive.addfile(entry, BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)


def unzipped(data):
    return ZipFile(BytesIO(data)).read(".env")


def untarred(data):
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        return archive.extractfile(".env").read()


@pytest.mark.parametrize(("pack", "unpack"), [(zipped, unzipped), (tarred, untarred)])
def test_a_known_secret_is_taken_out_of_an_archive_which_still_opens(pack, unpack):
    secret = noise(48)
    recording = record(sending(get()), lambda _: says(pack(f"KEY={secret}\nEND".encode())), {"SHOP_API_KEY": secret})
    served = unpack(replay(recording, sending(get())).replies[0].body)
    assert secret.encode() not in served and served.endswith(b"\nEND") and len(served) == 56
    harmless = says(pack(b"nothing here"))
    assert record(sending(get()), lambda _: harmless, {"SHOP_API_KEY": secret}).steps[0].response == harmless


def test_an_uploaded_archive_loses_its_secret_and_matches_with_the_dummy():
    def agent(ask, environ):
        ask(get(body=b"--b\r\n\r\n" + zipped(f"KEY={environ['SHOP_API_KEY']}") + b"\r\n--b--"))

    recording = record(agent, numbering(), {"SHOP_API_KEY": noise(48)})
    assert unzipped(recording.steps[0].input.body[7:-7]).startswith(b"KEY=PlayheadRedacted")
    assert replay(recording, agent).told == [1]


def test_a_call_inside_the_agent_gets_back_the_doubtful_value_that_it_was_given():
    order = {"token": "order-2026-000417"}
    stored = Outcome(0, Value(Redactor({}).value(order)))
    (replaying := Redactor({})).value(order)
    assert stored.result.returned != order == replaying.restored_outcome(stored).result.returned


@pytest.mark.parametrize("write", [netstrings, lambda value: b64encode(netstrings(value))], ids=["plain", "base64"])
def test_a_large_reply_keeps_its_size_with_a_secret_where_two_slices_meet(write):
    secret = noise(77)
    body = b"," * (3 * 2**20 - 12) + write(secret.encode()) + b"," * 100
    recording = record(lambda ask, _: ask(get()), lambda _: says(body), {"SHOP_API_KEY": secret})
    assert len(recording.steps[0].response.body) != len(body)

    sent = b"".join(each[1] for each in played(handler_of(coordinator(recording)), get()) if each[0] == "data")

    assert len(sent) == len(body) and sent != body
