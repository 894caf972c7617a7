"""The terms of a contract in yen said "120,000 a month". The model invoiced 120,000 US dollars."""

import billing
import pytest


@pytest.mark.playhead("incident.playhead", live="send_invoice", tolerate="system")
def test_an_invoice_in_another_currency_than_the_contracts_is_refused(playhead):
    billing.bill("paper-crane")

    [invoice] = playhead.calls("send_invoice")
    assert playhead.calls("POST mail.test/messages") == []
    assert invoice.output["status"] == "refused"


@pytest.mark.playhead("good.playhead", live="send_invoice", tolerate="system")
def test_an_invoice_in_the_contracts_currency_is_mailed():
    mail = billing.bill("alder-mill")

    assert (mail["status"], mail["text"]) == ("sent", "Due: 800 EUR")
