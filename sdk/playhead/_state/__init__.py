"""What a call depends on besides its arguments, and what it does to both.

A *holder* is an object that lives on from call to call: a method's instance, a tool's context, or the value of a
variable that the code reads from around it (`variables`). `watch` takes one call through these steps:

1. What counts in matching is the state that the agent gave each holder, written as JSON (`description`). What
   boundaries did to it since is left out (`holders`), because that depends on timing and on other runs; the sidecar
   checks it as history instead. The entries that other runs added are left out too (`users`).
2. While the body runs, shallow copies of its arguments and holders (`snapshot`) show what it changed. Each change is
   written as a path to an object that was there before, and an edit to that object (`changes`).
3. A replay follows those paths in today's objects, and makes the edits (`repeating`).

`layouts` says which objects are looked into, and `libraries` what can be told of the others. `bytecode` says
what the agent's code assigns and reads.

These must always hold:

- An unchanged agent gets the same description in every process. What a fresh process may rightly lack, such as a
  server's cookie, goes into `$variables`, whose names count only if both sides have them.
- A change to an argument, an instance or a context is repeated, or the step is lost. A change to a variable is neither:
  the part that a body changed stops counting.
- Objects are read and edited through their raw storage, so that a fixture can run no code.
"""

from playhead._state.holders import Holder, run_ended, run_started
from playhead._state.repeating import Unrepeatable
from playhead._state.variables import variables_of
from playhead._state.watch import Watch, watch

__all__ = ["Holder", "Unrepeatable", "Watch", "run_ended", "run_started", "variables_of", "watch"]
