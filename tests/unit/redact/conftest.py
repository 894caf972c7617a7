import pytest

from playhead_proxy.redact import placeholders, restoring


@pytest.fixture
def bare_placeholders(monkeypatch):
    """For tests of where secrets are found: every placeholder is the same, with no identity and no size."""
    monkeypatch.setattr(placeholders, "_suffix", lambda _: b"")
    monkeypatch.setattr(placeholders, "_as_digits", lambda _: placeholders.NUMBER[-9:])
    monkeypatch.setattr(placeholders, "is_strong", lambda _: False)
    monkeypatch.setattr(restoring, "may_count_its_bytes", lambda *_: False)
