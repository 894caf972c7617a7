"""Each provider's way of writing a model call, decoded into the one form of `wire.meaning`.

Nothing here raises, whatever the bytes. To add a dialect, write its `prompt` and `read`, and add a row to `routes`.
"""

from playhead_proxy.wire.dialects.aspects import ASPECTS, set_aside
from playhead_proxy.wire.dialects.decoding import answer_of, decode, kind_of, name_of

__all__ = ["ASPECTS", "answer_of", "decode", "kind_of", "name_of", "set_aside"]
