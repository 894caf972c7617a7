"""Mails a customer the month's invoice, from a streamed reply. The model, the ledger and the mail are stand-ins."""

import json
import sys

import httpx
from openai import OpenAI

import playhead

SYSTEM = "You do the billing for Tidewater Hosting. Invoice the monthly fee with the send_invoice tool."
SEND_INVOICE = {
    "name": "send_invoice",
    "description": "Mail an invoice to the customer.",
    "parameters": {
        "type": "object",
        "properties": {"amount": {"type": "integer"}, "currency": {"type": "string"}},
        "required": ["amount", "currency"],
    },
}

model = OpenAI(base_url="https://models.test/v1", api_key="unused")
http = httpx.Client()


@playhead.boundary(mutates=True)
def send_invoice(contract: dict, amount: int, currency: str) -> dict:
    mail = {"to": contract["billing_address"], "subject": "Your invoice", "text": f"Due: {amount:,} {currency}"}
    return http.post("https://mail.test/messages", json=mail).raise_for_status().json()


def bill(customer: str) -> dict:
    contract = http.get(f"https://ledger.test/contracts/{customer}").raise_for_status().json()
    stream = model.chat.completions.create(
        model="stand-in",
        messages=[
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": f"Invoice {contract['customer']}. The terms: {contract['terms']}"},
        ],
        tools=[{"type": "function", "function": SEND_INVOICE}],
        stream=True,
    )
    arguments = "".join(call.function.arguments for chunk in stream for call in chunk.choices[0].delta.tool_calls or ())
    return send_invoice(contract, **json.loads(arguments))


if __name__ == "__main__":
    print(bill(sys.argv[1]))
