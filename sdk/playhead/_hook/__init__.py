"""The start-up hook: what the launcher does inside every Python process of an agent.

It runs before the agent's own folder is on the path, so a module that it imported could hide one of the agent's. It
therefore imports only what the interpreter has loaded already.
"""

import sys

from playhead._hook import journal


def install() -> None:
    journal.write("python", sys.version.split()[0], *sys.path)
