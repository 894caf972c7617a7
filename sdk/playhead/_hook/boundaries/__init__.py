"""`--boundary`: makes boundaries of an agent's functions with no edit to its source.

A module may use a function before its import is over: a script calls it, a decorator registers it as a tool. So a
module that has source is compiled with the decorator in place (`rewriting`, `loading`). Any other is patched after its
import (`specs`).
"""

import os


def install() -> None:
    if os.environ.get("PLAYHEAD_CONTEXT"):
        # Started inside a boundary or a run. A client that ignores the proxy URL would lose track of that.
        from playhead._context import stamps

        stamps.install()
    if lines := os.environ.get("PLAYHEAD_BOUNDARIES", "").split():
        from playhead._hook.boundaries import loading, specs

        specs.ALL.extend(specs.Spec(line) for line in dict.fromkeys(lines))
        loading.install()
