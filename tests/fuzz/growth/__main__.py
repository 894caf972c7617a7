"""Looks for texts on which a regular expression or a scanner takes more than linear time."""

import argparse
import sys

from tests.fuzz.growth import census, patterns


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only the files or scanners with this in their name")
    part = parser.parse_args().part
    every_use = census.uses()
    uses = [use for use in every_use if part in f"patterns {use.file}"]
    from tests.fuzz.growth import scanners  # It imports the product, which the census must be the first to do.

    names = [name for name in scanners.SCANNERS if part in f"scanners {name}"]
    count = 0
    for faults in (patterns.stale(every_use), *map(patterns.faults, uses), *map(scanners.faults, names)):
        for fault in faults:
            count += 1
            print(fault, flush=True)
    print(f"{len(uses)} uses of patterns and {len(names)} scanners pumped; {count} took more than linear time")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
