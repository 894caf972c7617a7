"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all but the long ones."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

DEFAULT = ("conversation", "sdk", "streams", "scaling", "stalls", "sandbox")
LONG = ("soak",)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure Playhead beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(DEFAULT + LONG)}")
    names = parser.parse_args().names or DEFAULT
    if unknown := [name for name in names if name not in DEFAULT + LONG]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(DEFAULT + LONG)}")

    # pip compiles what it installs, so without this only Playhead, a checkout, would be compiled at every start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(__file__).resolve().parent.parent / "build" / "bench-bytecode")

    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    for name in names:
        print(f"\n## {name}\n")
        importlib.import_module(f"benchmarks.{name}").main()
        sys.stdout.flush()


if __name__ == "__main__":
    main()
