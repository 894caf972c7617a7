"""Refunds a customer's order from a support ticket. The model, the help desk and the shop are stand-ins."""

import sys

import httpx
from anthropic import Anthropic

import playhead

SYSTEM = "You handle refunds for Larkspur Lamps. Refund what the ticket asks for with the issue_refund tool."
ISSUE_REFUND = {
    "name": "issue_refund",
    "description": "Pay money back to the customer's card.",
    "input_schema": {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]},
}

model = Anthropic(base_url="https://models.test", api_key="unused")
http = httpx.Client()


@playhead.boundary(mutates=True)
def issue_refund(order: dict, cents: int) -> dict:
    refund = {"order": order["number"], "cents": cents}
    return http.post("https://shop.test/refunds", json=refund).raise_for_status().json()


def handle(ticket_number: int) -> dict:
    ticket = http.get(f"https://desk.test/tickets/{ticket_number}").raise_for_status().json()
    order = http.get(f"https://shop.test/orders/{ticket['order']}").raise_for_status().json()
    reply = model.messages.create(
        model="stand-in",
        max_tokens=300,
        system=SYSTEM,
        tools=[ISSUE_REFUND],
        messages=[{"role": "user", "content": f"{ticket['text']}\n\nThe order: {order}"}],
    )
    call = next(block for block in reply.content if block.type == "tool_use")
    return issue_refund(order, call.input["cents"])


if __name__ == "__main__":
    print(handle(int(sys.argv[1])))
