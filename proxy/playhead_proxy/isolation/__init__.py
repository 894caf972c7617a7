"""Keeps a replayed agent off the network and off the disk.

`fences.isolated` puts up the strongest fences that the machine has, and says which they are:

    network   a namespace with only loopback (`network/`), or else the start-up hook's guard
    files     overlays whose layer is thrown away (`files/`), or else Landlock, or else the hook's guard

A helper process (`helper`, which runs `helper_main`) enters the namespaces, makes system calls there on request, and
finally becomes the agent. So the agent is our own child, with our terminal and descriptors, and `process` supervises
it.

These always hold:

- A fence that cannot be built gives way to the next, and the replay says why. It is never silently absent.
- A connection or a write that cannot be contained is refused and named, never let through.
- The fences stop accidents. They do not hold hostile code.
- What a replay leaves in temporary folders goes when it ends or, if it was killed, when the next one starts
  (`scratch`).
"""
