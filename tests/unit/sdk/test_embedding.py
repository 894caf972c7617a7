"""What the product may import of the SDK."""

import pytest

from playhead import _embedding


@pytest.mark.parametrize("name", [name for names in _embedding._NAMES.values() for name in names])
def test_each_name_can_be_imported(name):
    assert getattr(_embedding, name) is not None


def test_any_other_name_is_refused():
    with pytest.raises(AttributeError):
        _ = _embedding.Step
