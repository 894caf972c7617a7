"""A run as one OpenTelemetry trace, with the attributes of OpenInference."""

from playhead_proxy.formats.otlp.document import dump
from playhead_proxy.formats.otlp.endpoint import send

__all__ = ["dump", "send"]
