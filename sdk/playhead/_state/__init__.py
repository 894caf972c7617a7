"""What a call depends on besides its arguments, and what it does to both. docs/state.md is the user's view.

A *holder* is an object that lives on from call to call: a method's instance, or a tool's context.

- What counts in matching is the state that the agent gave a holder (`description`). What boundaries did to it since is
  left out (`holders`), because that depends on timing and on other runs. The sidecar checks it as history instead.
  So are the entries that it keeps for other runs' users (`users`).
- While a body runs, shallow copies of its arguments and holders (`snapshot`) show what it changed. Each change is
  written as a path to an object that was there before, and an edit to that object (`changes`).
- A replay follows those paths in today's objects, and makes the edits through their raw storage (`repeating`), so that
  a fixture can run no code. `layouts` says which objects can be read and edited in that way.

`watch` ties these together for one call.
"""

from playhead._state.holders import Holder
from playhead._state.repeating import Unrepeatable
from playhead._state.watch import Watch, watch

__all__ = ["Holder", "Unrepeatable", "Watch", "watch"]
