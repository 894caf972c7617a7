"""Keeps a replayed agent's writes off the disk.

`sandbox` gives the agent a root of its own, in which each writable mount is covered by an overlay (`overlays`). What
the agent writes goes to the overlays' upper folders, which together are the layer, and `changes` compares that with the
disk. The tree is read-only wherever no overlay could be mounted, so a failure can refuse a write but never let one
through.

Where there is no mount namespace, `landlock` refuses writes instead. Inside pytest, `in_process` refuses changes to
files that were there before, and `child_processes` holds the test's children to the same rule.

All three use `syscalls`, which pauses each system call that writes, to prepare for it or to name a refusal. What a call
would change is decided in one place for them and for the hook's guard: `effects`, in the SDK's `file_guard`.
"""
