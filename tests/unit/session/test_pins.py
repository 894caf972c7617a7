import pytest

from playhead_proxy.model import Pins, Run
from playhead_proxy.redact import Declared
from playhead_proxy.session import pins


def test_the_seed_and_the_zone_are_restored():
    restored = pins.restored_variables(Run("", "", 0, pins=Pins(hash_seed=7, timezone="Asia/Tokyo")), {}, Declared())
    assert restored == {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}


@pytest.mark.parametrize(
    "pinned",
    [
        {"hash_seed": "7; true", "timezone": ":/etc/passwd"},
        {"hash_seed": 2**40, "timezone": "Asia/../../../etc/passwd"},
        {"credentials": {"LD_PRELOAD": "/tmp/lib.so", "NODE_OPTIONS": "--require ./x.js", "API_KEY": "$(true)"}},
        {"credentials": ["API_KEY"]},
    ],
)
def test_pins_from_a_strangers_file_set_nothing_else(pinned):
    assert pins.restored_variables(Run("", "", 0, pins=Pins.from_stored(pinned)), {}, Declared()) == {}


def test_the_first_package_on_the_path_is_the_one_pinned(tmp_path):
    for folder in ("a/My_Package-2.0.dist-info", "b/my_package-1.0.dist-info", "b/other-0.1.dist-info"):
        (tmp_path / folder).mkdir(parents=True)
    path = [str(tmp_path / name) for name in ("missing.zip", "a", "b")]
    assert pins.of_python("3.10.1", path) == Pins(python="3.10.1", packages=("my-package==2.0", "other==0.1"))
