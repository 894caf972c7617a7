"""Finds the part of a model call's context that a bad decision depends on, by leaving parts out and asking again.

    spans      keeps track of where a piece of text stands in the body, and cuts pieces out
    passages   divides a text or a tool's JSON into pieces
    context    finds each dialect's texts in the body, and which piece is the user's request
    search     decides which parts to leave out next; it knows them only by their positions
    inquiry    joins the search to the live model, and is the only module here that opens a socket

These always hold:

- A part is removed by cutting the body's own characters, so everything else is spelt as the agent spelt it.
- What is left is still a valid request: no turn, tool call or tool result ever vanishes.
- A cause is reported only after it has held on fresh samples, which had no part in finding it.
- A provider's error is never counted as an answer.
"""
