from dataclasses import dataclass

import pytest

from playhead._values import Undecodable, decode, encode


@pytest.mark.parametrize("slots", [False, True])
def test_a_class_in_a_function_is_found_on_each_call(slots):
    def call():
        @dataclass(frozen=True, slots=slots)
        class Local:
            number: int

        assert decode(encode(Local(1))) == Local(1)

    call()
    call()


def test_a_class_that_is_not_imported_is_named():
    with pytest.raises(Undecodable, match="shop:Basket: no such class is imported"):
        decode({"$type": "shop:Basket"})
