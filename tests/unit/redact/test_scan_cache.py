"""Remembering what was read changes nothing: each test holds the short cut against reading every text whole."""

import json
from random import Random

import pytest

from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.redact import Declared, Redactor, known, scan_cache
from playhead_proxy.redact import redactor as scanner
from tests.unit.redact.samples import base64, jwt, noise, pem, post, reply, shaped

# Some hold the very bytes at which a stretch ends, or start or end with a part of them.
SECRETS = [
    noise(20, 1) + "7",
    noise(9, 2) + "7}," + noise(9, 3),
    "," + noise(16, 4) + "7",
    noise(16, 5) + "7}",
    "hunter2",
]
PIECES = [*["},"] * 12, *"\"'\\{}[]:,=&?@/<> \né", "\\n", "lorem ipsum " * 3, "Bearer ", "://", "key", "token", "a},b"]
PIECES += ['"password":"', "'api_key': '", "?sig=", '"ssn":', '"ssn":[{"a":1},{"b":"c"}]', '"a},b":"', "TOKEN="]
PIECES += ["https://me:", "https://me:pa},ss9@host", '{"name":"API_KEY","value":"', noise(24, 6), jwt(), pem()]
PIECES += [*SECRETS, *map(base64, SECRETS), *list(shaped().values())[::6]]


def conversation(seed, pieces):
    """Texts that grow, and now and then change or lose a part in the middle."""
    random, parts = Random(seed), []
    for _ in range(10):
        parts += random.choices(pieces, k=random.randint(0, 14))
        if parts and random.random() < 0.4:
            at = random.randrange(len(parts))
            parts[at : at + 1] = random.choice([[], [random.choice(pieces)], [parts[at][::-1]]])
        yield random, "".join(parts)


def both_ways(monkeypatch, work, seeds):
    monkeypatch.setattr(scan_cache, "SIZES", (1 << 30,))
    with monkeypatch.context() as plain:
        plain.setattr(scanner, "_LONGEST_HARMLESS", -1)
        expected = [work(seed) for seed in seeds]
    for seed, whole in zip(seeds, expected, strict=True):
        monkeypatch.setattr(scan_cache, "SIZES", [(60, 1), (200, 20), (16, 4)][seed % 3])
        monkeypatch.setattr(scan_cache, "_CACHED_BYTES", 500 if seed % 5 == 0 else 1 << 20)
        assert work(seed) == whole, seed


def test_redaction_is_the_same_with_secrets_that_are_learnt_forgotten_or_cut_in_two(monkeypatch):
    monkeypatch.setattr(known, "MOST_LEARNT", 4)

    def redacted(seed):
        declared = Declared(fields=("ssn", "a},b") if seed % 4 == 0 else ("ssn",))
        redactor = Redactor({"SERVICE_API_KEY": SECRETS[seed % 4]}, declared)
        results = []
        for random, text in conversation(seed, PIECES):
            secret, note = random.choice(SECRETS), (("X-Note", random.choice(SECRETS)), ("X-Env", "TOKEN=hunter2"))
            # A value that a request has shown is never learnt, so half of the histories come as replies.
            results.append(
                redactor.request(post(text, headers=note)) if seed % 2 else redactor.response(reply(text.encode()))
            )
            results.append(redactor.text(secret))
            if random.random() < 0.3:
                results.append(redactor.response(reply(json.dumps({"access_token": secret}).encode())))
        return results

    both_ways(monkeypatch, redacted, range(80))


def test_a_secret_that_is_learnt_later_is_found_in_what_was_read_before():
    redactor, secret = Redactor({}), SECRETS[0]
    history = json.dumps([{"text": secret}, *({"text": f"{number} " * 400} for number in range(100))])
    assert redactor.text(history) == history and redactor.text(secret) == secret
    redactor.response(reply(json.dumps({"access_token": secret}).encode()))
    assert secret not in redactor.text(history) + redactor.text(secret)


def test_a_text_that_differs_only_where_it_is_not_sampled_is_read_again():
    redactor, key = Redactor({}), shaped()["sk-"]
    history = json.dumps([{"text": " " * len(key)}, *({"text": f"{number} " * 400} for number in range(100))])
    assert redactor.text(history) == history
    assert key not in redactor.text(history.replace(" " * len(key) + '"', key + '"', 1))


@pytest.mark.parametrize("is_anew", [False, True])
def test_a_witness_notes_the_same_values_also_when_they_are_made_later(monkeypatch, is_anew):
    ids = [f"{noise(8, n, 'abcdef12')}-1234-4abc-8def-{noise(12, n, 'abcdef12')}" for n in range(4)]
    given = ["December 25, 2026", "order-4711-a", ids[0]]
    pieces = [*["},", " ", '"'] * 4, "December 25},", " 2026", "tmpab12cd34", *ids, *(each[:8] for each in ids), *given]

    def noted(seed):
        witness = ValueOrigins(given).anew() if is_anew else ValueOrigins(given)
        notes = []
        for random, text in conversation(seed, pieces):
            if random.random() < 0.4:
                witness.made(random.choice([*ids, "ab12cd34", "tmpab12cd34"]))
            notes.append(list(witness.in_input(post("{" + text))))
        return notes

    both_ways(monkeypatch, noted, range(60))
