"""A large body is redacted in another process, exactly as it would be in this one."""

import re
import sys
from dataclasses import replace

import pytest

from playhead_proxy.engine import apart
from playhead_proxy.model import Chunk, Request, Response
from playhead_proxy.redact import Declared, Redactor

OWN, EARLIER, LATER = "own-9f8Qz7Lm2Xc4Vb6N", "earlier-3kP9wQ7zR2mX8vB", "later-7Hj2Kd9Lq4Wz8Xn5"
ASKED = Request("POST", "https", "api.test", 443, "/", (), f"{OWN} {EARLIER} badge-1234 and the rest".encode())
GRANTED = Response(200, (), (Chunk(0.1, b'{"access_token": "'), Chunk(0.2, f'{LATER}", "a": "{OWN}"}}'.encode())))


def taught():
    redactor = Redactor({"SERVICE_API_KEY": OWN}, Declared(patterns=(re.compile(r"badge-\d+"),)))
    redactor.request(replace(ASKED, headers=(("Authorization", f"Bearer {EARLIER}"),), body=b""))
    return redactor


@pytest.mark.parametrize("can_start", [True, False], ids=["apart", "here-after-all"])
def test_the_result_and_what_is_learnt_are_the_same(monkeypatch, can_start):
    here, there = taught(), taught()
    expected = here.request(ASKED), here.response(GRANTED)
    monkeypatch.setattr(apart, "LARGE", 10)
    if can_start:
        monkeypatch.delattr(there._scanner, "fields")  # So that it cannot do the work itself.
    else:
        monkeypatch.setattr(sys, "executable", "false")

    assert (apart.request(there, ASKED), apart.response(there, GRANTED, is_cut=False)) == expected
    assert there.lessons() == here.lessons()
    assert not any(secret in repr(expected) for secret in (OWN, EARLIER, LATER, "badge-1234"))
    assert LATER.encode() in there.lessons().stand_ins
