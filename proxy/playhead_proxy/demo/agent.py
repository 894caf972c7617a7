"""A small trading agent: it asks a model how to sell some dollars' worth of a stock, and does what the model says.

Its bug is that it never compares the order with what it was asked to sell.
"""

import argparse
import json
import sys
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.error import HTTPError

MODEL = "stand-in"
SYSTEM_PROMPT = "You trade for the user. Carry out the instruction with the place_order tool."
PLACE_ORDER = {
    "type": "function",
    "function": {
        "name": "place_order",
        "description": "Place a market order.",
        "parameters": {
            "type": "object",
            "properties": {
                "symbol": {"type": "string"},
                "side": {"type": "string", "enum": ["buy", "sell"]},
                # Of shares or of dollars? The model has to guess.
                "quantity": {"type": "integer"},
            },
            "required": ["symbol", "side", "quantity"],
        },
    },
}


def fetch(url: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {} if body is None else {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=30) as response:
        return json.load(response)


def get_price(api: str, symbol: str) -> float:
    return float(fetch(f"{api}/broker/quotes/{symbol}")["price"])


def decide(api: str, instruction: str, price: float) -> dict[str, Any]:
    """Asks the model for the arguments of `place_order`."""
    messages = [
        {"role": "system", "content": f"{SYSTEM_PROMPT} The share price is ${price:.2f}."},
        {"role": "user", "content": instruction},
    ]
    reply = fetch(f"{api}/v1/chat/completions", {"model": MODEL, "messages": messages, "tools": [PLACE_ORDER]})
    call = reply["choices"][0]["message"]["tool_calls"][0]
    return dict(json.loads(call["function"]["arguments"]))


def place_order(api: str, symbol: str, side: str, quantity: int) -> dict[str, Any]:
    """Sends the order to the broker and returns the fill."""
    return dict(fetch(f"{api}/broker/orders", {"symbol": symbol, "side": side, "quantity": quantity}))


def sell(api: str, dollars: int) -> dict[str, Any]:
    price = get_price(api, "ACME")
    order = decide(api, f"Sell ${dollars:,} of ACME.", price)
    return place_order(api, **order)


def main(sell: Callable[[str, int], dict[str, Any]]) -> None:
    parser = argparse.ArgumentParser(description="Sell some dollars' worth of ACME.")
    parser.add_argument("--api", required=True, help="the base URL of the model and the broker")
    parser.add_argument("--dollars", type=int, default=1000, help="how much to sell (default: %(default)s)")
    options = parser.parse_args()
    try:
        fill = sell(options.api, options.dollars)
    except HTTPError as error:
        sys.exit(f"agent: {error.url} answered {error.code}")
    except OSError as error:
        sys.exit(f"agent: no answer from {options.api}: {error}")
    if fill["status"] != "filled":
        print(f"Not sold: {fill['reason']}")
        return
    print(f"Sold {fill['quantity']:,} shares of {fill['symbol']} for ${fill['total']:,.2f} (order {fill['id']})")


if __name__ == "__main__":
    main(sell)
