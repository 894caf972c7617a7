"""Python values and exceptions as tagged JSON, and back. docs/values.md lists the types.

Encoded data is untrusted: it comes from fixtures. Decoding therefore finds classes without importing them (`classes`)
and fills instances without running their code (`instances`). `forms` says which module writes which type.
"""

from playhead._values.codecs import register_codec
from playhead._values.contract import Json, Undecodable, Unencodable
from playhead._values.decoder import decode, decode_error
from playhead._values.encoder import encode, encode_error

__all__ = ["Json", "Undecodable", "Unencodable", "decode", "decode_error", "encode", "encode_error", "register_codec"]
