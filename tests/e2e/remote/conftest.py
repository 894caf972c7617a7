from tests.unit.remote.conftest import bucket as bucket
from tests.unit.remote.conftest import cli as cli
from tests.unit.remote.conftest import folder as folder
from tests.unit.remote.conftest import reads as reads
