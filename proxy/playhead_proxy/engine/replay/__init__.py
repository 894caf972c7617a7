"""Replay: each input gets one decision, and the report accounts for all of them.

    coordinator   is one replay. It chooses the recorded run that the input belongs to.
    replayer      asks the matcher which step of that run the input is, applies the user's `cuts`, and decides.
    decisions     are plain data: Serve, GoLive, Refuse, Ignore or Stop. The handler maps one to the wire.
    playback      sends a served step, at its pace and in the recorded order of replies.
    ledger        notes what became of each input, for the `report`.

- Deciding never awaits, so each decision sees all the earlier ones.
- Only `GoLive` lets anything run for real, and only for what the user named or allowed, or for an inbound request.
- An input that matches no step is refused. Another answer is given only on request, and the report shows it.
- An input is in the ledger before its decision is carried out, so a client that hangs up cannot hide a miss.
"""
