"""Runs the examples' tests on every mutant of their guardrails, live and then stubbed: `make mutation`."""

import os
import sys
from collections import Counter, defaultdict

from examples.incidents import INCIDENTS
from tests.e2e.examples import trial
from tests.e2e.examples.mutants import mutants
from tests.e2e.examples.trial import Version

_CRASHES = ("NameError", "KeyError", "IndexError", "TypeError")


def errors(versions: list[Version], *options: str) -> dict[Version, list[str]]:
    observed = trial.run(versions, os.environ, *options)
    return {version: [test.error for test in tests if test.error] for version, tests in observed.items()}


def main() -> None:
    fixed = [Version(each, each.fixed.read_text()) for each in INCIDENTS]
    faulty = [Version(each, each.faulty.read_text()) for each in INCIDENTS]
    mutated = {
        Version(after.incident, mutant.source): mutant
        for before, after in zip(faulty, fixed, strict=True)
        for mutant in mutants(before.source, after.source)
    }
    versions = [*fixed, *faulty, *mutated]
    live, stubbed = errors(versions), errors(versions, "--stubbed")
    if found := [error for version in fixed for error in live[version] + stubbed[version]]:
        sys.exit(f"A test fails on the fix itself, so no mutant can be judged: {found[0]}")

    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for version, mutant in mutated.items():
        if not live[version]:
            print(f"survived in {version.incident.name}: {mutant.change}")
        for name in (version.incident.name, f"operator: {mutant.operator}", "total"):
            rows[name]["mutants"] += 1
            rows[name]["killed live"] += bool(live[version])
            rows[name]["by a crash"] += any(error.startswith(_CRASHES) for error in live[version])
            rows[name]["killed stubbed"] += bool(stubbed[version])
    print("\n" + " " * 22 + "".join(f"{column:>16}" for column in rows["total"]))
    for name in sorted(rows, key=lambda name: (name == "total", name.startswith("operator"))):
        print(f"{name:<22}" + "".join(f"{number:>16}" for number in rows[name].values()))
    caught = [sum(bool(mode[version]) for version in faulty) for mode in (live, stubbed)]
    print(f"\nOf the {len(faulty)} faulty agents, {caught[0]} are caught live and {caught[1]} stubbed.")


if __name__ == "__main__":
    main()
