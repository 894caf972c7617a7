"""Keeps a replayed agent's writes off the disk.

`Sandbox` gives the agent a root of its own, in which each writable mount is covered by an overlay. The agent sees the
machine's files, and what it writes goes to the overlays' upper folders, which together are the layer. The tree is
read-only wherever no overlay could be mounted, so a failure here can refuse a write but never let one through.

Where there is no mount namespace, `Landlock` refuses writes instead.

Either may be helped by `syscalls`, which pauses each system call that writes, to prepare for it or to name a refusal.
"""

from playhead_proxy.isolation.files.landlock import Landlock
from playhead_proxy.isolation.files.sandbox import Sandbox

__all__ = ["Landlock", "Sandbox"]
