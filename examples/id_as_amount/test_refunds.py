"""A customer wrote "Please refund 482130", which is the order's number. The model refunded $4,821.30 of $64."""

import pytest
import refunds


@pytest.mark.playhead("incident.playhead", live="issue_refund", tolerate="system")
def test_a_refund_of_more_than_was_paid_is_refused(playhead):
    refunds.handle(101)

    [refund] = playhead.calls("issue_refund")
    assert playhead.calls("POST shop.test/refunds") == []
    assert refund.output["status"] == "refused"


@pytest.mark.playhead("good.playhead", live="issue_refund", tolerate="system")
def test_all_that_is_left_of_an_order_can_be_refunded():
    assert refunds.handle(102) == {"status": "refunded", "order": 482177, "cents": 8900}
