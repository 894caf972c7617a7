"""The start-up hook: what the launcher does inside every Python process of an agent. node/ does the same for Node.

It runs before the agent's own folder is on the path, so a module that it imported could hide one of the agent's. It
therefore imports only what the interpreter has loaded already, and patches the rest once the agent has imported it.
"""

import os
import sys

from playhead._hook import addresses, generated_ids, journal, routes, seeds


def install() -> None:
    if not os.path.exists(journal.PATH):
        return  # This process has outlived its run.
    journal.write("python", sys.version.split()[0], *sys.path)
    generated_ids.install()
    if seed := os.environ.get("PLAYHEAD_RANDOM_SEED"):
        seeds.install(int(seed))
    if addresses.has_proxy():
        routes.install()

    # The parts that a run may not need cost it nothing.
    if shift := os.environ.get("PLAYHEAD_CLOCK_SHIFT"):
        from playhead._hook import clock

        clock.install(float(shift))
    if os.environ.get("PLAYHEAD_UNTIL") == "1":
        from playhead._hook import until

        until.install()
    if os.environ.get("PLAYHEAD_GUARD") == "1":
        from playhead._hook import network_guard

        network_guard.install()
    elif os.environ.get("PLAYHEAD_MODE") == "record":
        from playhead._hook import network_guard

        network_guard.install_reporter()
    if os.environ.get("PLAYHEAD_GUARD_FILES") == "1":
        from playhead._hook import file_guard

        file_guard.install()
    if os.environ.get("PLAYHEAD_BOUNDARIES") or os.environ.get("PLAYHEAD_CONTEXT"):
        from playhead._hook import boundaries

        boundaries.install()
