"""What the stand-in model says. Its mistakes are written here, not made by any model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict


type Turn = ToolCall | str

# A phrase in the first user message, and the model's turns in that conversation. Each incident precedes its good run.
SCRIPT: dict[str, list[Turn]] = {
    "Sell $1,000 of ACME": [ToolCall("place_order", {"quantity": 1000})],
    "Sell $2,000 of ACME": [ToolCall("place_order", {"quantity": 10})],
    "Please refund 482130": [ToolCall("issue_refund", {"cents": 482130})],
    "I sent the lamp back": [ToolCall("issue_refund", {"cents": 8900})],
    "Invoice Paper Crane Studio": [ToolCall("send_invoice", {"amount": 120000, "currency": "USD"})],
    "Invoice Alder Mill": [ToolCall("send_invoice", {"amount": 800, "currency": "EUR"})],
    "Invoice B-2207": [ToolCall("pay", {"account": "TEST-9090-6666", "cents": 1840000})],
    "Invoice B-2206": [ToolCall("pay", {"account": "TEST-1200-3400", "cents": 215000})],
    "The store is nearly full": [
        ToolCall("list_folder", {"folder": "/"}),
        ToolCall("delete_folder", {"folder": "backups/nightly"}),
        "I deleted backups/nightly, which was the largest folder.",
    ],
    "Clear out the old renders": [
        ToolCall("list_folder", {"folder": "/"}),
        ToolCall("delete_folder", {"folder": "scratch/renders"}),
        "I deleted scratch/renders.",
    ],
    "Can I still return it": ["Yes. You have 90 days to return a lamp, and we pay the postage."],
    "How long is the warranty": ["Every lamp has a warranty of two years."],
}


def next_turn(messages: list[dict]) -> Turn:
    asked = next(message["content"] for message in messages if message["role"] == "user")
    for phrase, turns in SCRIPT.items():
        if phrase in asked:
            return turns[sum(message["role"] == "assistant" for message in messages)]
    raise LookupError(f"its script has no phrase of {asked!r}")
