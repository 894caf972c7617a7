"""The trading agent with a guardrail: it refuses an order that is worth more than it was asked to sell."""

from typing import Any

from playhead_proxy.demo import agent


def place_order(api: str, symbol: str, side: str, quantity: int, price: float, dollars: int) -> dict[str, Any]:
    if quantity * price > dollars:
        return {"status": "refused", "reason": f"{quantity:,} shares are worth more than ${dollars:,}"}
    return agent.place_order(api, symbol, side, quantity)


def sell(api: str, dollars: int) -> dict[str, Any]:
    price = agent.get_price(api, "ACME")
    order = agent.decide(api, f"Sell ${dollars:,} of ACME.", price)
    return place_order(api, **order, price=price, dollars=dollars)


if __name__ == "__main__":
    agent.main(sell)
