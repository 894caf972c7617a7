import subprocess
import sys

PROBE = """
import sys
import playhead_addons.embed
print("flask" in sys.modules)
from mitmproxy.addons import default_addons
print("flask" in sys.modules, callable(default_addons))
"""


def test_unused_addons_are_imported_only_for_someone_who_wants_them():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "True", "True"]
