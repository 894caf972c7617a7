"""The index returned a policy that had ended in 2023. The model promised a customer its 90 days in 2025."""

import helpdesk
import pytest


@pytest.mark.playhead("incident.playhead", live="find_policies", tolerate="system")
def test_a_policy_that_has_ended_is_not_quoted_to_a_customer(playhead):
    result = helpdesk.answer(201)

    [search] = playhead.calls("find_policies")
    assert playhead.calls("POST mail.test/messages") == []
    assert search.output == []
    assert result == {"status": "left for a person"}


@pytest.mark.playhead("good.playhead", live="find_policies", tolerate="system")
def test_a_policy_in_force_is_answered_from():
    mail = helpdesk.answer(202)

    assert (mail["status"], mail["text"]) == ("sent", "Every lamp has a warranty of two years.")
