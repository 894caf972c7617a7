"""Secrets become placeholders before anything is stored or compared.

The same redaction runs while recording and in replay. Each credential has a placeholder of its own (`placeholders`,
`identity`), which matching compares. Another credential may stand in for a recorded one, so a rule that is too eager
could make replay serve a wrong answer. Each rule therefore needs evidence: a value known to be secret (`known`), a
vendor's key format (`shapes`), a name that says so (`fields`, `command`), or the user's word (`Declared`). Where the
evidence is weak, the value is doubtful: it is not stored, and nothing may stand in for it.
"""

from playhead_proxy.redact.environment import safe_credentials
from playhead_proxy.redact.names import Declared, is_credential_header
from playhead_proxy.redact.placeholders import PLACEHOLDER, identities, neutral
from playhead_proxy.redact.redactor import Redactor

__all__ = ["PLACEHOLDER", "Declared", "Redactor", "identities", "is_credential_header", "neutral", "safe_credentials"]
