"""Processes that have the SDK and a fake sidecar, and none of the product. They also run on Python 3.10."""

from tests.unit.sdk.conftest import dead_url, python, sidecar

__all__ = ["dead_url", "python", "sidecar"]
