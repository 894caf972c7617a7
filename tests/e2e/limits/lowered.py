"""The `playhead` command with low limits."""

MIB = 1 << 20
PIECES = 300

LOWERED = f"""
from playhead_addons import limits
from playhead_proxy.wire import bodies

limits.BODY = limits.MESSAGE = bodies.BODY_LIMIT = {MIB}

from playhead_proxy.cli import main
from playhead_proxy.engine import capture

capture.MAX_PIECES = {PIECES}
main()
"""
