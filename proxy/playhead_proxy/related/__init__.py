"""Runs that share steps, and the evidence of which execution a shared step belongs to.

An *execution* is one user's request or conversation. A process that serves many of them also makes calls that are
recorded in none of their runs, and a replay of one execution may need some of those:

- The *prelude* is what the process did outside any run, such as signing in. Each run takes a copy (`prelude`).
- An *ambient* run holds the traffic that a sidecar could not assign. It is divided into conversations (`threads`).
- A run that overlapped others *borrows* the steps of its time from an ambient or outer run (`borrowing`). `runs` finds
  those runs in a store.

`values` reads the credentials, ids and phrases that a step carries, and `ownership` ties steps to executions by them.
`answers` says whether two steps asked the same and were told the same. In replay, `shared_steps` uses both to decide
whether a shared step may answer. `standalone` and `trimming` make the copy of a run that leaves the store.

These always hold:

1. A shared step answers only if every step that the input could be gives the same answer, or if evidence ties it to
   this execution. Otherwise the input is a miss.
2. Leaving steps out never makes another step look like the only answer. Where answers differed, one step stays without
   its reply, and that step makes the request a miss.
3. A copy holds no step that evidence ties to another execution, and a note says what it lacks.

A lone step that is tied to nobody answers for every execution that could have made it. To refuse it would make the
one that did make it miss, though it has not changed.
"""
