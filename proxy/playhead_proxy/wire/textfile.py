"""Text files as editors save them: with or without a byte order mark, in UTF-8, UTF-16 or UTF-32."""

import codecs

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """With LF line ends. Raises ValueError that names the first line which is not text."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    # Every file that Playhead reads starts in ASCII, so a zero byte gives away UTF-16 that has no mark.
    if encoding == "utf-8-sig" and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not valid {encoding.removesuffix('-sig').upper()}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
