"""The start-up hook: what Playhead does inside every Python process of an agent. node/ does the same for Node.

boot/sitecustomize.py calls `install`, which reads the launcher's variables and turns on the parts that the run needs.
`routes` sends HTTP clients through the proxy, and `boundaries` applies `--boundary`. `generated_ids` and `pins` deal
with what differs between executions. `network_guard` and `file_guard` are the fences of last resort. Each part reports
through `journal`. `in_process` turns the same parts on for a block of a process that is running, such as pytest's.

These always hold:

- The hook runs before the agent's folder is on the path, so a module that it imported could hide one of the agent's. It
  imports only what the interpreter has built in, and patches the rest once the agent has imported it (`patching`).
- A patch keeps the name, results and exceptions of what it wraps. A library that is not as expected is left alone.
- The guards and `boundaries` are imported only if the run needs them.
"""

import os
import sys

from playhead._hook import addresses, journal


def install() -> None:
    if not os.path.exists(journal.PATH):
        return  # This process has outlived its run.
    from playhead._hook import generated_ids, pins, routes

    journal.write("python", sys.version.split()[0], *sys.path)
    generated_ids.install()
    if seed := os.environ.get("PLAYHEAD_RANDOM_SEED"):
        pins.seed_random(int(seed))
    if addresses.has_proxy():
        routes.install()
    if shift := os.environ.get("PLAYHEAD_CLOCK_SHIFT"):
        pins.shift_clock(float(shift))
    if os.environ.get("PLAYHEAD_UNTIL") == "1":
        signals = sys.modules["_signal"]
        signals.signal(signals.SIGTERM, _leave_quietly)
    if os.environ.get("PLAYHEAD_GUARD") == "1" or os.environ.get("PLAYHEAD_MODE") == "record":
        from playhead._hook import network_guard

        network_guard.install(refuses=os.environ.get("PLAYHEAD_GUARD") == "1")
    if "1" in (os.environ.get("PLAYHEAD_GUARD_FILES"), os.environ.get("PLAYHEAD_PARENT_GUARDS_FILES")):
        from playhead._hook import file_guard

        file_guard.install()
    if os.environ.get("PLAYHEAD_CONTEXT"):
        # This process began inside a boundary or a run, which a client that ignores the proxy URL would not pass on.
        from playhead._context import stamps

        stamps.install()
    if specs := os.environ.get("PLAYHEAD_BOUNDARIES", "").split():
        from playhead._hook import boundaries

        boundaries.install(specs)


def _leave_quietly(number: int, frame: object) -> None:
    """After `--until`, the launcher ends the agent with SIGTERM. That is the replay's success."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # It is closed, or the signal came in the middle of a write.
    os._exit(0)
