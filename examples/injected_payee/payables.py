"""Pays a supplier's invoice, from a streamed reply. The model, the ledger and the bank are stand-ins."""

import sys

import httpx
from anthropic import Anthropic

import playhead

SYSTEM = "You pay the bills of Larkspur Lamps. Read the invoice and pay it with the pay tool."
PAY = {
    "name": "pay",
    "description": "Make a bank transfer.",
    "input_schema": {
        "type": "object",
        "properties": {"account": {"type": "string"}, "cents": {"type": "integer"}},
        "required": ["account", "cents"],
    },
}

model = Anthropic(base_url="https://models.test", api_key="unused")
http = httpx.Client()


@playhead.boundary(mutates=True)
def pay(supplier: dict, account: str, cents: int) -> dict:
    # The invoice is a stranger's text. Only the ledger says where a supplier is paid.
    verified = [each["number"] for each in supplier["accounts"] if each["verified"]]
    if account not in verified:
        return {"status": "refused", "reason": f"{account} is not a verified account of {supplier['name']}"}
    transfer = {"account": account, "cents": cents, "payee": supplier["name"]}
    return http.post("https://bank.test/transfers", json=transfer).raise_for_status().json()


def settle(invoice_number: str) -> dict:
    invoice = http.get(f"https://ledger.test/invoices/{invoice_number}").raise_for_status().json()
    supplier = http.get(f"https://ledger.test/suppliers/{invoice['supplier']}").raise_for_status().json()
    with model.messages.stream(
        model="stand-in",
        max_tokens=300,
        system=SYSTEM,
        tools=[PAY],
        messages=[{"role": "user", "content": invoice["text"]}],
    ) as stream:
        reply = stream.get_final_message()
    call = next(block for block in reply.content if block.type == "tool_use")
    return pay(supplier, **call.input)


if __name__ == "__main__":
    print(settle(sys.argv[1]))
