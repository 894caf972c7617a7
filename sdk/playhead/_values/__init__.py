"""Python values and exceptions as tagged JSON, and back. docs/values.md lists the types.

Encoded data is untrusted: it comes from fixtures. Decoding therefore finds classes without importing them (`classes`)
and fills instances without running their code (`instances`). `forms` says which module writes which type.
"""

from playhead._values.contract import Json, Undecodable, Unencodable
from playhead._values.encoding import decode, decode_error, encode, encode_error
from playhead._values.forms import register_codec

__all__ = ["Json", "Undecodable", "Unencodable", "decode", "decode_error", "encode", "encode_error", "register_codec"]
