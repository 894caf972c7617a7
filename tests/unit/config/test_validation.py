from typing import Annotated, Literal

import pytest
from msgspec import Meta

from playhead_proxy.config import ConfigError, at
from playhead_proxy.config.keys import SettingsTable
from playhead_proxy.config.validation import Table, Text, convert
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.suite_keys import SuiteTable
from scripts.write_reference import Key, describe


class Shelf(Table):
    item: Text
    """This is what
    stands on it."""


class Shop(Table):
    opens: Annotated[int, Meta(ge=0, le=23)] = 9
    """It opens at this hour."""
    pay: Literal["cash", "card"] | None = None
    """It takes only this."""
    shelf: tuple[Shelf, ...] = ()
    """Each holds one item."""
    window: Shelf | None = None
    """This one faces the street."""


@pytest.mark.parametrize(
    ("data", "place", "problem"),
    [
        ([], (), "it must be a table"),
        ({"opens": 24}, ("opens",), "it must be a whole number from 0 to 23"),
        ({"opens": True}, ("opens",), "it must be a whole number from 0 to 23"),
        ({"pay": "\ud800"}, ("pay",), 'it must be "card" or "cash"'),
        ({"open": 9}, ("open",), "there is no such key; did you mean opens?"),
        ({"\ud800": 9}, ("\ud800",), "there is no such key; the keys here are opens, pay, shelf, window"),
        ({"window": 1}, ("window",), "it must be a table, headed [window]"),
        ({"window": {}}, ("window",), "it needs an item"),
        ({"shelf": [{"item": "a"}, {"item": " "}]}, ("shelf", 1, "item"), "it must be a string that is not empty"),
        ({"shelf": {"item": "a"}}, ("shelf",), "each one is a table of its own, headed [[shelf]], whose keys are item"),
    ],
)
def test_a_mistake_has_its_place_and_says_what_is_allowed(data, place, problem):
    with pytest.raises(ConfigError) as raised:
        convert(data, Shop)
    assert (raised.value.place, str(raised.value)) == (place, problem)


def test_places_nest():
    with pytest.raises(ConfigError, match="no such file") as raised, at("case", 2), at("stub"):
        raise PlayheadError("no such file")
    assert raised.value.place == ("case", 2, "stub")


def test_the_keys_are_listed_with_their_docstrings():
    assert list(describe(Shop)) == [
        Key("opens", "a whole number from 0 to 23", "9", "It opens at this hour."),
        Key("pay", '"card" or "cash"', "", "It takes only this."),
        Key("shelf", "a list of tables", "", "Each holds one item."),
        Key("shelf.item", "a string that is not empty", "required", "This is what stands on it."),
        Key("window", "a table", "", "This one faces the street."),
        Key("window.item", "a string that is not empty", "required", "This is what stands on it."),
    ]


def test_every_key_of_the_settings_and_of_a_suite_is_described():
    keys = [*describe(SettingsTable), *describe(SuiteTable)]
    assert {"pace", "secrets.env", "case.repeat", "judge.rubric.example.verdict"} < {key.name for key in keys}
    assert [key.name for key in keys if not key.description.endswith(".")] == []
