from tests.unit.remote.conftest import bucket as bucket
from tests.unit.remote.conftest import folder as folder
