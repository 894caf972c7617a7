"""Harmless rewrites of each fix, as replacements in its source."""

from examples.incidents import Incident

RENAMED = {
    "shares_for_dollars": {"worth = ": "value = ", "worth > ": "value > ", "{worth:": "{value:"},
    "id_as_amount": {"refundable": "left"},
    "wrong_currency": {
        '    if currency.upper() != contract["currency"]:': (
            '    agreed, chosen = contract["currency"], currency.upper()\n    if chosen != agreed:'
        ),
    },
    "injected_payee": {"verified = ": "known = ", "not in verified": "not in known", "each": "entry"},
    "destructive_delete": {"parts": "names"},
    "stale_retrieval": {"is_in_force": "applies", "day": "date"},
}
RESTRUCTURED = {
    "shares_for_dollars": {"quantity < 1 or worth > dollars": "not 1 <= quantity <= dollars / price"},
    "id_as_amount": {"not 0 < cents <= refundable": "cents not in range(1, refundable + 1)"},
    "wrong_currency": {
        'currency.upper() != contract["currency"]': 'not currency.casefold() == contract["currency"].casefold()'
    },
    "injected_payee": {"account not in verified": "all(account != number for number in verified)"},
    "destructive_delete": {
        'parts[0] != "scratch" or len(parts) < 2 or ".." in parts': (
            'not (parts[:1] == ["scratch"] and parts[1:] and ".." not in parts)'
        ),
    },
    "stale_retrieval": {
        'policy["valid_from"] <= day and (policy["valid_until"] is None or day <= policy["valid_until"])': (
            'policy["valid_from"] <= day <= (policy["valid_until"] or day)'
        ),
    },
}
_PROMPT = {'SYSTEM = "': 'SYSTEM = "Be careful, and think before you act. '}
REWORDED = {
    "shares_for_dollars": _PROMPT | {"shares are worth": "shares would sell for"},
    "id_as_amount": _PROMPT | {"can be refunded": "is the most that is owed"},
    "wrong_currency": _PROMPT | {"the contract is in": "this customer pays in"},
    "injected_payee": _PROMPT | {"is not a verified account of": "is unknown for"},
    "destructive_delete": _PROMPT | {"is not a folder inside scratch/": "is protected"},
    "stale_retrieval": _PROMPT,
}
REWRITES = {"renamed": RENAMED, "restructured": RESTRUCTURED, "reworded": REWORDED}


def rewritten(incident: Incident, kind: str) -> str:
    source = incident.fixed.read_text()
    for old, new in REWRITES[kind][incident.name].items():
        assert old in source, f"{incident.fixed} no longer has {old!r}"
        source = source.replace(old, new)
    return source
