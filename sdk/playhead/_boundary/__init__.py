"""Boundaries: calls inside the agent that are recorded as steps, and served in a replay.

`decorator` and `wrap` declare a boundary, and put one of the `wrappers` in the function's place. At each call,
`definition` turns the arguments into a `step`. While recording, the step sends its beginning and its end around the
body. In a replay it asks the sidecar first, and `served` reads the answer. `runs` has what an agent says about a run
besides its calls.

These must always hold:

- Outside a replay, the function gets the very arguments that were passed, and its caller gets the very object that it
  returned, yielded or raised. Nothing that goes wrong in recording reaches either: the step is marked as lost.
- In a replay, the body does not run unless the sidecar says so.
- Without a sidecar, a call costs one look at the link and nothing more.
"""
