import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[3]
PRODUCT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SDK = tomllib.loads((ROOT / "sdk" / "pyproject.toml").read_text())
PINS = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]


def test_the_sdk_and_the_product_have_one_version():
    assert SDK["project"]["version"] == PRODUCT["project"]["version"]


def test_a_pin_is_a_name_and_a_version_and_nothing_else():
    assert [pin for pin in PINS if not re.fullmatch(r"[a-z0-9-]+==[0-9][0-9a-z.]*", pin)] == []


def test_every_declared_requirement_is_pinned_within_its_range():
    versions = dict(pin.split("==") for pin in PINS)
    for requirement in map(Requirement, PRODUCT["project"]["dependencies"] + PRODUCT["dependency-groups"]["dev"]):
        if requirement.marker is None or requirement.marker.evaluate():
            version = versions.get(canonicalize_name(requirement.name))
            assert version and version in requirement.specifier, f"{requirement} is pinned at {version}: `make pins`"
