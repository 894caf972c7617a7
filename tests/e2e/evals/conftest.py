from tests.unit.evals.conftest import trader  # noqa: F401
