"""Secrets become placeholders before anything is stored or compared.

The same redaction runs while recording and in replay, and matching compares the `neutral` form of both. So a value that
is redacted no longer counts in matching, and a rule that is too eager makes replay serve a wrong answer. Each rule
therefore needs evidence: a value known to be secret (`known`), a vendor's key format (`shapes`), a name that says so
(`fields`, `command`), or the user's word (`Declared`). Where the evidence is weak, the placeholder carries a digest of
the value, and so still counts.
"""

from playhead_proxy.redact.environment import safe_credentials
from playhead_proxy.redact.names import Declared, is_credential_header
from playhead_proxy.redact.placeholders import PLACEHOLDER, neutral
from playhead_proxy.redact.redactor import Redactor

__all__ = ["PLACEHOLDER", "Declared", "Redactor", "is_credential_header", "neutral", "safe_credentials"]
