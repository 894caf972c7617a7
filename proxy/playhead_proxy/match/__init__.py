"""Decides which recorded step, if any, an input is. It opens no socket and no store, and reads no clock.

A redacted input becomes a `canonical` tree, which holds what it means and nothing of how it was spelt. Its `shape` is
a key and `slots`: whatever looks like a time (`clocks`), an id (`ids`) or a folder, is a credential, or falls under
one of the user's `rules`. The `cursor` looks up the unplayed steps with that key in the `index`. A step matches if
each slot is equal, or if `explain` accepts the change on the `evidence` of the two runs. If none
does, `miss` names the nearest step and each `difference`. Replies are compared by `outcomes`, which says how two
differ, and by `answers`, which says whether it matters which one is served.

These always hold:

- In doubt, an input misses. A value's name or look makes it a slot, and is never the reason why it may differ.
- A value that came from outside the agent is never taken for its clock or for a fresh id.
- Ids and credentials stand for recorded ones one to one, over the whole replay.
- Looking for a step changes nothing. Only `Cursor.play` and its kin use one up and commit what its match assumed.
- A rule that a miss offers would cure that miss, and is never offered for what may be a real change.
- The caches never change a result.
"""
