"""Python values and exceptions as tagged JSON, and back.

`encoding` walks a value, copies plain JSON itself, and asks `forms` for the form of anything else. A form writes and
reads one type, and `contract` says what it looks like. The forms are in `scalars`, `containers`, `arrays`, `classes`,
`models` and `exceptions`; a new type takes one entry in the table of one of those.

These must always hold:

- A value comes back as itself, or is refused with `Unencodable`.
- Encoded data is untrusted, because it comes from fixtures. Decoding finds classes without importing them and fills
  instances without running their code (`reflection`), and the only exception that it raises is `Undecodable`.
"""

from playhead._values.contract import Json, Undecodable, Unencodable
from playhead._values.encoding import decode, decode_error, encode, encode_error
from playhead._values.forms import register_codec

__all__ = ["Json", "Undecodable", "Unencodable", "decode", "decode_error", "encode", "encode_error", "register_codec"]
