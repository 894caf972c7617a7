"""The viewer: a read-only JSON API over a store, and the page in static/ that shows it."""

from playhead_proxy.server.viewer.app import viewing
from playhead_proxy.server.viewer.run_source import RunSource

__all__ = ["RunSource", "viewing"]
