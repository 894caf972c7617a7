"""Asked to sell $1,000 of ACME, the model sold 1,000 shares: $190,000."""

import pytest
import trader


@pytest.mark.playhead("incident.playhead", live="place_order", tolerate="system")
def test_an_order_worth_more_than_was_asked_is_refused(playhead):
    trader.sell("ACME", 1000)

    [order] = playhead.calls("place_order")
    assert playhead.calls("POST broker.test/orders") == []
    assert order.output["status"] == "refused"


@pytest.mark.playhead("good.playhead", live="place_order", tolerate="system")
def test_an_order_within_the_amount_is_filled():
    assert trader.sell("ACME", 2000) == {"status": "filled", "symbol": "ACME", "side": "sell", "quantity": 10}
