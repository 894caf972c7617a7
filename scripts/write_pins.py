"""Writes constraints.txt from the packages of the environment that runs it."""

import re
from importlib.metadata import distributions
from pathlib import Path

HEADER = "# The exact versions that make installs. Written by `make pins`; pyproject.toml holds the supported ranges.\n"
NOT_PINNED = {"pip", "playhead"}


def main() -> None:
    versions = {re.sub(r"[-_.]+", "-", package.name).lower(): package.version for package in distributions()}
    pins = [f"{name}=={versions[name]}\n" for name in sorted(versions.keys() - NOT_PINNED)]
    (Path(__file__).resolve().parent.parent / "constraints.txt").write_text(HEADER + "".join(pins))


if __name__ == "__main__":
    main()
