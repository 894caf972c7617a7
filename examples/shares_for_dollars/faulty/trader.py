"""Sells some dollars' worth of a stock. The model and the broker are stand-ins."""

import json
import sys

import httpx
from openai import OpenAI

import playhead

SYSTEM = "You trade for the user. Carry out the instruction with the place_order tool."
PLACE_ORDER = {
    "name": "place_order",
    "description": "Place a market order to sell.",
    "parameters": {"type": "object", "properties": {"quantity": {"type": "integer"}}, "required": ["quantity"]},
}

model = OpenAI(base_url="https://models.test/v1", api_key="unused")
broker = httpx.Client(base_url="https://broker.test")


@playhead.boundary(mutates=True)
def place_order(symbol: str, quantity: int, price: float, dollars: int) -> dict:
    order = {"symbol": symbol, "side": "sell", "quantity": quantity}
    return broker.post("/orders", json=order).raise_for_status().json()


def sell(symbol: str, dollars: int) -> dict:
    price = broker.get(f"/quotes/{symbol}").raise_for_status().json()["price"]
    reply = model.chat.completions.create(
        model="stand-in",
        messages=[
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": f"Sell ${dollars:,} of {symbol}. It trades at ${price:.2f}."},
        ],
        tools=[{"type": "function", "function": PLACE_ORDER}],
    )
    chosen = json.loads(reply.choices[0].message.tool_calls[0].function.arguments)
    return place_order(symbol, chosen["quantity"], price, dollars)


if __name__ == "__main__":
    print(sell(sys.argv[1], int(sys.argv[2])))
