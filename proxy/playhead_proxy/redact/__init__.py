"""Replaces secrets with placeholders, before anything is stored or compared.

`redactor` takes each part of a request, a reply or a value through the rules, and opens the `containers` in its way.
A rule needs evidence, because another credential may stand in for a recorded one, so a rule that is too eager makes
replay serve a wrong answer. The evidence is one of these:

- The value is `known`, from the `environment` or from earlier traffic, in any of its `spellings`.
- It fits one of the `patterns`: a vendor's in `key_formats`, or the user's own.
- It stands in one of the `fields` whose `names` announce a secret, and the `heuristics` agree.

Where the evidence is weak, the value is *doubtful*: it is not stored, and no other value may stand in for it.
`restoring` prepares a redacted reply for a replayed agent. `rewriting`, `scrub` and `purge` edit whole runs.

These always hold:

- Recording and replay redact alike: a text with a real secret comes out as the same text with its dummy does.
- Each credential has a placeholder of its own, from which it cannot be guessed (`placeholders`).
- Every other byte stays as it was, JSON keeps its structure and types, and a second redaction changes nothing.
- The time is linear in the size of the text, and the caches (`scan_cache`) never change a result.
"""

from playhead_proxy.redact.environment import safe_credentials
from playhead_proxy.redact.names import Declared, is_credential_header
from playhead_proxy.redact.placeholders import PLACEHOLDER, identities, neutral
from playhead_proxy.redact.redactor import Redactor

__all__ = ["PLACEHOLDER", "Declared", "Redactor", "identities", "is_credential_header", "neutral", "safe_credentials"]
