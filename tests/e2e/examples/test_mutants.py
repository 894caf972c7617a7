from tests.e2e.examples.mutants import mutants

FAULTY = "def pay(cents):\n    return cents + 1\n"
FIXED = "def pay(cents):\n    if cents > 5:\n        return None\n    return cents + 1\n"


def test_each_operator_changes_the_added_lines_and_no_other():
    made = list(mutants(FAULTY, FIXED))

    assert sorted(each.change.partition("  ->  ")[2] for each in made) == [
        *("4", "6", "cents <= 5", "cents >= 5"),
        *("if False:", "if True:", "pass"),
    ]
    assert all(each.source.endswith("return cents + 1") for each in made)


def test_a_mutant_is_the_whole_program_with_that_one_change():
    [mutant] = [each for each in mutants(FAULTY, FIXED) if each.change == "cents > 5  ->  cents >= 5"]

    assert mutant.source == FIXED.replace(">", ">=").strip()
