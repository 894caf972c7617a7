"""The ways in which one value can be written inside something else."""

import json
import re
from base64 import b64encode
from html import escape
from urllib.parse import quote, quote_plus

_PERCENT = re.compile(r"%[0-9A-F]{2}")
_HTML_SAFE = str.maketrans({char: f"\\u{ord(char):04x}" for char in "<>&"})  # Go's encoder
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def escaped(value: bytes) -> set[bytes]:
    """As it is, and escaped for JSON (once and twice), for URLs and for XML."""
    text = value.decode("utf-8", "surrogateescape")
    in_json = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_json |= {form for once in in_json for form in (once.replace("/", "\\/"), once.translate(_HTML_SAFE))}
    in_json |= {json.dumps(once, ensure_ascii=False)[1:-1] for once in in_json}
    in_url = {quote(value, safe) for safe in ("", "/", "!*'()")} | {quote_plus(value)}
    in_url |= {_PERCENT.sub(lambda found: found[0].lower(), form) for form in in_url} | {quote(quote(value, ""))}
    return {form.encode("utf-8", "surrogateescape") for form in (text, escape(text, quote=False), *in_json, *in_url)}


def in_base64(value: bytes) -> set[bytes]:
    """What base64 that holds `value` must contain, at each of the three alignments and in both alphabets."""
    forms = set()
    for offset in range(3):
        # The characters at either end also depend on the neighbouring bytes.
        core = b64encode(bytes(offset) + value)[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]
        forms |= {core, core.translate(_URL_SAFE)}
    return forms
