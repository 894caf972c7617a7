"""The parts of `playhead.langgraph`. The framework is imported by name when it is used, so its types are `Any`."""
