import json
from dataclasses import fields, replace

import pytest

from playhead_proxy.model import ModelPin, Pins
from playhead_proxy.redact.purge import Purger

TEXTS = ("cwd", "home", "temp", "platform", "playhead", "timezone", "commit", "python", "node", "imported", "eval")
STORED = {
    "prompt": {"version": 12},
    "models": [{"provider": "openai", "asked": "m", "served": "m-1", "fingerprint": None}],
    "credentials": {"A_KEY": "dummy"},
    "prelude": "outer",
    "dirty": False,
    **dict.fromkeys(TEXTS, "text"),
    **{name: ["a", "b"] for name in ("command", "packages", "boundaries", "neighbours")},
    **dict.fromkeys(("hash_seed", "random_seed", "utc_offset"), 0),
    **dict.fromkeys(("teardown_started", "clock_shift", "process_started"), 1.5),
    **dict.fromkeys(("unseeded", "sidecar", "ambient", "partial"), True),
}


def test_every_pin_is_read_into_its_field_and_stored_again_in_the_same_order():
    pins = Pins.from_stored(STORED)
    assert {each.name for each in fields(Pins)} - STORED.keys() == {"extra", "order"}
    assert (pins.extra, pins.models) == ({"prompt": {"version": 12}}, (ModelPin("openai", "m", "m-1", ""),))
    assert json.dumps(pins.to_stored()) == json.dumps(STORED)


def test_an_absent_pin_stays_absent():
    assert Pins.from_stored({}).to_stored() == Pins().to_stored() == {}


@pytest.mark.parametrize("value", [None, False, True, 1, 1.0, "", [], ["a", 7], [{"asked": 7}], {"a": [1]}])
def test_a_pin_of_any_type_survives(value):
    stored = dict.fromkeys([*STORED, "extra", "order"], value)
    assert json.dumps(Pins.from_stored(stored).to_stored()) == json.dumps(stored)


def test_a_field_holds_only_what_is_usable_and_can_be_replaced():
    pins = Pins.from_stored({"hash_seed": True, "cwd": 7, "command": ["a", 7], "boundaries": ["a:b", 7]})
    assert (pins.hash_seed, pins.cwd, pins.command, pins.boundaries) == (None, None, (), ("a:b",))
    assert replace(pins, cwd="/srv", command=None, boundaries=None).to_stored() == {"hash_seed": True, "cwd": "/srv"}


def test_a_sidecars_block_is_stored_with_a_null_prelude():
    assert Pins(prelude="").to_stored() == {"prelude": None}
    assert Pins.from_stored({"prelude": None}).is_block and not Pins().is_block


def test_a_purge_reaches_every_pin_and_its_name():
    secret = "4155552671"
    pins = Pins.from_stored({**dict.fromkeys(STORED, secret), "random_seed": int(secret), secret: 1})
    assert secret not in json.dumps(Purger(secret).purged(pins).to_stored())
