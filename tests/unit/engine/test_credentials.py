"""Nobody gets the answer that was recorded for another's credential or cookie."""

import json
import os
import secrets
import time
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from itertools import count, permutations
from urllib.parse import quote

import pytest

from playhead_proxy.redact import identities
from playhead_proxy.redact.placeholders import PRIVATE_KEY
from tests.harness.offline import get, record, replay, says
from tests.unit.redact.samples import base64, noise, shaped

SORTS = {
    "random": [noise(32, user) for user in "abc"],
    "a vendor's": [shaped(user)["sk-proj-"] for user in "abc"],
    "made up": ["alice-token", "bob-token", "carol-token"],
    "short": ["t1", "t2", "t3"],
    "digits": ["48291377", "90418265", "11730946"],
    "a key in hex": [noise(64, user, "0123456789abcdef") for user in "abc"],
}
PLACES = {
    "bearer": lambda token: get(authorization=f"Bearer {token}"),
    "key header": lambda token: get(x_api_key=token),
    "basic": lambda token: get(authorization="Basic " + base64(f"me:{token}")),
    "cookie": lambda token: get(cookie=f"theme=dark; session={token}"),
    "query": lambda token: get(f"/balance?api_key={quote(token)}"),
    "body": lambda token: get(body={"password": token}),
    "signed": lambda token: get(
        authorization=f"AWS4-HMAC-SHA256 Credential={token}/2026/eu/s3/aws4_request, Signature={os.urandom(9).hex()}"
    ),
}
A, B, C = SORTS["random"]
each_sort = pytest.mark.parametrize("tokens", SORTS.values(), ids=SORTS)
each_place = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def numbering():
    numbers = count(1)
    return lambda _: says(next(numbers))


def sending(*requests):
    return lambda ask, _: [ask(each) for each in requests]


def from_variables(place, *names):
    return lambda ask, environ: [ask(place(environ[name])) for name in names]


@pytest.fixture
def move_to_another_machine(monkeypatch):
    return lambda: monkeypatch.setattr(PRIVATE_KEY, "_value", os.urandom(32))


@each_sort
@each_place
@pytest.mark.parametrize("exact", [False, True])
def test_each_user_gets_their_own_answer_in_any_order_and_a_stranger_gets_none(place, tokens, exact):
    a, b, c = tokens
    recording = record(sending(place(a), place(b)), numbering())

    def told(*users):
        return replay(recording, sending(*map(place, users)), exact=exact).told

    assert (told(a, b), told(b, a), told(b)) == ([1, 2], [2, 1], [2])
    assert (told(a, a), told(c), told(a, c)) == ([1, "miss"], ["miss"], [1, "miss" if exact else 2])
    assert len(a) < 8 or a not in repr(recording)


@each_sort
@each_place
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_dummies_and_unchanged_variables_select_their_own_users(place, tokens, is_elsewhere, move_to_another_machine):
    environ = dict(zip(("A_API_TOKEN", "B_API_TOKEN"), tokens, strict=False))
    recording = record(from_variables(place, *environ), numbering(), environ)
    if is_elsewhere:
        move_to_another_machine()
    for now in ({}, environ, {"A_API_TOKEN": tokens[0]}):
        again = replay(recording, from_variables(place, *reversed(environ)), now, exact=True)
        assert (again.told, again.reasons) == ([2, 1], set())
    assert replay(recording, from_variables(place, "B_API_TOKEN", "B_API_TOKEN")).told == [2, "miss"]


@each_sort
def test_variables_whose_values_were_swapped_follow_the_values(tokens):
    agent = from_variables(PLACES["bearer"], "A_API_TOKEN", "B_API_TOKEN")
    recording = record(agent, numbering(), {"A_API_TOKEN": tokens[0], "B_API_TOKEN": tokens[1]})
    assert replay(recording, agent, {"A_API_TOKEN": tokens[1], "B_API_TOKEN": tokens[0]}).told == [2, 1]


def test_made_up_constants_from_another_machine_miss_rather_than_swap(move_to_another_machine):
    a, b = (PLACES["bearer"](token) for token in SORTS["made up"][:2])
    two, one = record(sending(a, b), numbering()), record(sending(a), numbering())
    move_to_another_machine()
    assert replay(two, sending(b, a)).told == ["miss", "miss"]
    assert replay(one, sending(a), exact=True).told == [1]


@each_place
def test_a_rotated_key_stands_for_the_recorded_one_and_is_reported(place):
    recording = record(sending(place(A), place(A)), numbering())
    rotated = replay(recording, sending(place(B), place(B)))
    assert (rotated.told, rotated.reasons) == ([1, 2], {"credential"})
    assert replay(recording, sending(place(B)), exact=True).told == ["miss"]


@each_place
def test_credentials_stand_for_each_other_one_to_one(place):
    one_user = record(sending(place(A), place(A)), numbering())
    assert replay(one_user, sending(place(B), place(C))).told == [1, "miss"]
    assert replay(one_user, sending(place(A), place(C))).told == [1, "miss"]


def test_one_new_token_cannot_do_for_two_users_nor_a_recorded_one_for_another():
    def asks(first, second):
        return sending(get("/a", authorization=f"Bearer {first}"), get("/b", authorization=f"Bearer {second}"))

    recording = record(asks(A, B), numbering())
    assert replay(recording, asks(C, C)).told == replay(recording, asks(A, A)).told == [1, "miss"]
    assert replay(recording, asks(B, A)).told == ["miss", "miss"]


def test_one_filler_in_two_variables_does_for_two_providers_keys():
    def agent(ask, environ):
        ask(get("/a", authorization="Bearer " + environ["OPENAI_API_KEY"]))
        ask(get("/b", x_api_key=environ["ANTHROPIC_API_KEY"]))

    recording = record(agent, numbering(), {"OPENAI_API_KEY": A, "ANTHROPIC_API_KEY": B})
    assert replay(recording, agent, {"OPENAI_API_KEY": "test", "ANTHROPIC_API_KEY": "test"}).told == [1, 2]


def test_a_choice_that_changes_no_answer_is_served_and_decides_nothing_later():
    def asks(token):
        return [get("/ping", authorization=f"Bearer {token}"), get(authorization=f"Bearer {token}")]

    numbers = numbering()
    recording = record(
        sending(*asks(A), *asks(B)), lambda asked: says("pong") if "ping" in asked.target else numbers(0)
    )
    stranger = replay(recording, sending(*asks(C)))
    assert stranger.told == ["pong", "miss"]
    assert "could be step 2 or step 4" in stranger.replies[1].problem


def test_a_stranger_is_not_handed_one_of_two_users_mcp_sessions():
    sessions = iter([A[::-1], B[::-1]])
    asks = [get("/mcp", authorization=f"Bearer {token}") for token in (A, B, C)]
    recording = record(sending(*asks[:2]), lambda _: says("ready", mcp_session_id=next(sessions)))
    assert replay(recording, sending(asks[2])).told == ["miss"]


def test_a_miss_for_a_credential_offers_no_rule():
    for place in PLACES.values():
        recording = record(sending(place(A), get("/other", x_api_key=B)), numbering())
        assert replay(recording, sending(place(B))).replies[0].rules == ()


def test_a_token_from_a_reply_selects_its_own_users_steps():
    def origin(asked):
        if asked.path == "/login":
            return says({"access_token": {"a": A, "b": B}[json.loads(asked.body)["user"]]})
        return says("a's" if A in repr(asked.headers) else "b's")

    def asks(order):
        def agent(ask, _):
            tokens = {user: json.loads(ask(get("/login", {"user": user})).body)["access_token"] for user in "ab"}
            for user in order:
                ask(get(authorization=f"Bearer {tokens[user]}") if user in tokens else get())

        return agent

    recording = record(asks("ab"), origin)
    assert replay(recording, asks("ba"), exact=True).told[2:] == ["b's", "a's"]
    assert replay(record(asks("a"), origin), asks("b-")).told[2:] == ["miss", "miss"]


def test_a_credential_may_be_left_out_only_if_replay_could_not_supply_it():
    with_key = from_variables(PLACES["bearer"], "SHOP_API_KEY")
    assert replay(record(with_key, numbering(), {"SHOP_API_KEY": A}), sending(get())).told == ["miss"]
    from_a_file = replay(record(sending(PLACES["bearer"](A)), numbering()), sending(get()))
    assert (from_a_file.told, from_a_file.reasons) == ([1], {"credential"})
    both = record(sending(PLACES["bearer"](A), get()), numbering())
    assert replay(both, sending(get(), get())).told == [2, "miss"]


def test_a_challenge_may_be_answered_with_a_credential_that_the_run_does_not_know(move_to_another_machine):
    digest = sending(get(), get(authorization='Digest username="jo", nonce="1", response="6629fae4"'))
    recording = record(digest, numbering())
    move_to_another_machine()
    assert replay(recording, digest, exact=True).told == [1, 2]
    recording = record(sending(get(), PLACES["bearer"](A)), numbering())
    assert replay(recording, sending(get(), PLACES["bearer"](B))).told == [1, 2]


def test_the_user_in_basic_credentials_counts():
    alice, bob = (get(authorization="Basic " + base64(f"{user}:{A}")) for user in ("alice", "bob"))
    recording = record(sending(alice), numbering())
    assert replay(recording, sending(bob, alice)).told == ["miss", 1]
    assert b64decode(recording.steps[0].input.headers[0][1].split()[1]).startswith(b"alice:PlayheadRedacted")


@pytest.mark.parametrize(
    "wrap", [lambda token: {"blob": base64(f"key={token}")}, lambda token: b"\xff\0" + token.encode()]
)
def test_a_known_secret_counts_inside_base64_and_in_a_binary_body(wrap):
    environ = {"A_API_KEY": A, "B_API_KEY": B}
    recording = record(from_variables(lambda token: get(body=wrap(token)), *environ), numbering(), environ)
    assert replay(recording, from_variables(lambda token: get(body=wrap(token)), *reversed(environ))).told == [2, 1]


@pytest.mark.parametrize("name", ["X-Amz-Credential", "X-Goog-Credential"])
def test_a_presigned_url_is_its_keys_on_another_day_and_machine(name, move_to_another_machine):
    def asks(keys, day):
        return sending(*(get(f"/file?{name}={key}%2F{day}%2Feu%2Fs3%2Faws4_request") for key in keys))

    recording = record(asks([A, B], 20260105), numbering())
    move_to_another_machine()
    assert replay(recording, asks([B, A], 20260106), exact=True).told == [2, 1]


@pytest.mark.parametrize("signature", ["/" + noise(12) + "/" + noise(13) + "=", "Kqzrtplmwnbvcxsdfghjuioyeaq="])
def test_a_signature_that_happens_not_to_look_random_is_one_all_the_same(signature):
    old, new = (sending(get(f"/file?Signature={quote(each, '')}")) for each in (A, signature))
    assert replay(record(old, numbering()), new, exact=True).told == [1]


def test_a_signature_that_is_new_each_time_does_not_stop_polling():
    def agent(ask, _):
        for _ in range(3):
            ask(get(f"/job?X-Amz-Signature={secrets.token_hex(32)}"))
            ask(PLACES["signed"]("AKIA" + "Q7" * 8))

    assert replay(record(agent, numbering()), agent, exact=True).told == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("now", "told"),
    [
        ("lang=en; user=a", 1),
        ("user=a; lang=en; __cf_bm=other; _ga=GA1.2.7; AWSALB=x", 1),
        ("user=b; lang=en", "miss"),
        ("user=a", "miss"),
        ("user=a; lang=en; admin=1", "miss"),
        ("", "miss"),
    ],
)
def test_cookies_count_but_for_those_of_load_balancers_and_analytics(now, told):
    recording = record(sending(get(cookie="user=a; lang=en; __cf_bm=first")), numbering())
    assert replay(recording, sending(get(cookie=now))).told == [told]


@pytest.mark.parametrize(
    "place",
    [
        lambda value: get(f"/balance?sig={A}", cookie=f"user={value}"),
        lambda value: get(authorization="Bearer PlayheadRedacted", cookie=f"user={value}"),
        lambda value: get(cookie=f"assessment={value}"),
        lambda value: get(cookie=f"amp_user={value}"),
    ],
)
def test_a_cookie_counts_beside_a_bare_placeholder_and_under_a_name_like_an_exempt_one(place):
    assert replay(record(sending(place("a")), numbering()), sending(place("b"), place("a"))).told == ["miss", 1]


def test_a_cookie_that_is_added_beside_a_signature_misses():
    recording = record(sending(get(f"/balance?sig={A}")), numbering())
    assert replay(recording, sending(get(f"/balance?sig={A}", cookie="user=b"))).told == ["miss"]


def test_a_coupon_beside_a_state_is_no_credential_for_which_another_may_stand():
    old, new = (get(f"/price?code={code}&state=CA") for code in (A, B))
    assert replay(record(sending(old), numbering()), sending(new, old)).told == ["miss", 1]


def jwt(kid=None, **claims):
    parts = [json.dumps({"alg": "RS256", "kid": kid}).encode(), json.dumps(claims).encode(), os.urandom(32)]
    return ".".join(urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def claims_in(token):
    return json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))


@pytest.mark.parametrize("name", ["bearer", "cookie", "query", "body"])
def test_a_tokens_claims_count_and_its_clocks_and_id_do_not(name):
    def asks(*scopes, now):
        fresh = (jwt(sub="bot", scope=scope, iat=now, exp=now + 60, jti=secrets.token_hex(8)) for scope in scopes)
        return sending(*map(PLACES[name], fresh))

    recording = record(asks("read", "read", "write", now=1_700_000_000), numbering())
    again = replay(recording, asks("write", "read", "delete", "read", now=int(time.time())), exact=True)
    assert again.told == [3, 1, "miss", 2]
    assert 'scope was "read", now "delete"' in "\n".join(again.replies[2].lines())


def test_tokens_that_name_nothing_but_themselves_are_told_apart():
    requests = [PLACES["bearer"](jwt(jti=secrets.token_hex(8))) for _ in range(3)]
    recording = record(sending(*requests[:2]), numbering())
    for order in permutations(range(2)):
        assert replay(recording, sending(*(requests[at] for at in order))).told == [at + 1 for at in order]
    assert replay(recording, sending(requests[2])).told == ["miss"]


@pytest.mark.parametrize("name", ["bearer", "cookie", "query", "body"])
@pytest.mark.parametrize("claims", [{"role": "reader"}, {"sub": "admin"}])
def test_two_tokens_with_the_same_claims_are_two_users(name, claims):
    a, b = (PLACES[name](jwt(**claims)) for _ in "ab")
    recording = record(sending(a, b), numbering())
    assert (replay(recording, sending(b, a)).told, replay(recording, sending(a, a)).told) == ([2, 1], [1, "miss"])


def test_two_variables_whose_tokens_differ_only_in_their_clocks_are_two_users():
    environ = {"A_API_TOKEN": jwt(iat=1_700_000_000), "B_API_TOKEN": jwt(iat=1_700_000_900)}
    recording = record(from_variables(PLACES["bearer"], *environ), numbering(), environ)
    assert replay(recording, from_variables(PLACES["bearer"], *reversed(environ))).told == [2, 1]


def test_tokens_that_the_agent_signs_anew_are_told_apart_by_their_keys():
    def asks(keys, now):
        return sending(*(PLACES["bearer"](jwt(key, aud="admin", iat=now)) for key in keys))

    recording = record(asks("aab", 1_700_000_000), numbering())
    assert replay(recording, asks("baa", int(time.time()))).told == [3, 1, 2]
    assert replay(recording, asks("aaa", int(time.time()))).told == [1, 2, "miss"]


def test_a_token_keeps_its_claims_but_for_a_secret_among_them():
    token = jwt(tid="north", api_key=A)
    recording = record(sending(get()), lambda _: says({"access_token": token}))
    served = replay(recording, sending(get())).told[0]["access_token"]
    assert token.rpartition(".")[2] not in repr(recording)
    assert claims_in(served)["tid"] == "north" and identities(claims_in(served)["api_key"])


def test_two_constant_signatures_keep_their_own_answers():
    a, b = (get(f"/balance?sig={token}") for token in (A, B))
    assert replay(record(sending(a, b), numbering()), sending(b, b, a), exact=True).told == [2, "miss", 1]


@pytest.mark.parametrize("cookie", ["login={}", "auth_user={}", "remember_email={}@shop.test"])
def test_a_cookie_that_names_its_user_is_an_ordinary_value(cookie):
    alice, bob = (get(cookie=cookie.format(user)) for user in ("alice", "bob"))
    assert replay(record(sending(alice), numbering()), sending(bob, alice)).told == ["miss", 1]
