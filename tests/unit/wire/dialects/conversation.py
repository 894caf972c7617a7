"""The conversation that every sample holds.

The model was told to be brief, asked about Oslo, called `weather`, and was told "cold". It now thinks "Hmm.", says
"Två till." and calls `weather` for Bergen and for Bodø, at a cost of 30 tokens in and 12 out.
"""

from tests.unit.wire.dialects.exchanges import encoded

SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}}
DECLARED = {"name": "weather", "description": "The forecast"}
OSLO, BERGEN, BODO = {"city": "Oslo"}, {"city": "Bergen"}, {"city": "Bodø"}
CALLS = [("c1", BERGEN), ("c2", BODO)]
WORDS = ["Två ", "till."]


def text(arguments) -> str:
    return encoded(arguments).decode()


def halves(arguments) -> list[str]:
    return [text(arguments)[:5], text(arguments)[5:]]
