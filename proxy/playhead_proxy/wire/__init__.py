"""How requests and replies are laid out in bytes, and what a model call means. This package does no I/O.

The model holds bodies uncompressed. `bodies` converts between that form and the wire's, with `codings`. `streams` reads
event streams, and finds text that a model sent in pieces. `edits` changes bytes in place, and `multipart` reads forms.
`tagged` reads the SDK's values.

`decoding` turns a step into the one form of `llm`, whoever the provider is. `finish_reasons`, `hosted`, `aspects` and
`steering` answer further questions about a model call. They get all that they know of a provider from its file in
`providers/`, which is the one place to add one. Those files read JSON with `reading`. To tell a step's kind takes only
their table of routes, so no provider's code runs until a step is decoded.

These always hold:

- No body expands past `bodies.BODY_LIMIT`, and every pattern takes time in proportion to its input.
- Bytes that are not what their headers say are kept as they are, and decoding a step never raises.
- An edit leaves every other byte as it was, and the chunks keep their times.
"""
