"""Runs an agent in a Linux network namespace that has only loopback, and sees where it tried to go.

A helper process unshares, opens sockets and mounts files on request, and finally becomes the agent. A socket belongs
for good to the namespace in which it was opened, so everything else is done from outside, through those sockets.
"""

from playhead_proxy.isolation.helper import Unavailable
from playhead_proxy.isolation.network.namespace import Namespace

__all__ = ["Namespace", "Unavailable"]
