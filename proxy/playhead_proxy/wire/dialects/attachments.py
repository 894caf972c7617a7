"""A few words in place of an image, a file or a sound."""

import re

from playhead_proxy.text import clip
from playhead_proxy.wire.dialects.loose import Loose

_DATA_URL = re.compile(r"data:([^;,]{0,100})[^,]{0,100},")
_HOLDERS = ("source", "image_url", "input_audio", "file", "video_url", "audio_url", "document_url", "resource")
_CONTENTS = ("data", "bytes", "blob", "file_data", "result")
_PLACES = ("url", "uri", "file_url", "file_uri", "fileUri", "file_id")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType")


def describe(kind: str, part: Loose) -> str:
    """`kind` is the dialect's word for the part. `part` holds the content or its address, or is one of the two."""
    held = part[_HOLDERS] or part
    held = held["s3Location"] or held
    kind = held[_MEDIA_TYPES].text or kind.removeprefix("input_").removesuffix("_url") or "file"
    content, place = held[_CONTENTS].text, held[_PLACES].text or held.text
    if inline := _DATA_URL.match(content or place):
        kind, content, place = inline[1] or kind, inline.string[inline.end() :], ""
    size = _size(len(content) if held["type"].text == "text" else len(content.rstrip("=")) * 3 // 4) if content else ""
    name = (held["filename"] or part["filename", "title", "name"]).text
    return ", ".join(clip(words, 100) for words in (kind, name, size or place) if words)


def _size(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1e3:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"
