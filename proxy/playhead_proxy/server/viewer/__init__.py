"""The viewer: a read-only JSON API over a store, and the page in static/ that shows it."""

from playhead_proxy.server.viewer.shelf import Shelf
from playhead_proxy.server.viewer.site import viewing

__all__ = ["Shelf", "viewing"]
