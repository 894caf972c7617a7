"""The start-up hook: what the launcher does inside every Python process of an agent. node/ does the same for Node.

It runs before the agent's own folder is on the path, so a module that it imported could hide one of the agent's. It
therefore imports only what the interpreter has loaded already, and patches the rest once the agent has imported it.
"""

import os
import sys

from playhead._hook import journal, seeds, witness


def install() -> None:
    if not os.path.exists(journal.PATH):
        return  # This process has outlived its run.
    journal.write("python", sys.version.split()[0], *sys.path)
    witness.install()
    if seed := os.environ.get("PLAYHEAD_RANDOM_SEED"):
        seeds.install(int(seed))
