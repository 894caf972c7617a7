"""HTTP Archives (HAR 1.2), as browsers, proxies and Polly.js write them."""

from playhead_proxy.formats.har.reader import source
from playhead_proxy.formats.har.writer import dump

__all__ = ["dump", "source"]
