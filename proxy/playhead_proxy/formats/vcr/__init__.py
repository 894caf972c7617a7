"""Cassettes: those of VCR.py in its dialects, and of the recorders that it resembles."""

from playhead_proxy.formats.vcr.cassettes import source

__all__ = ["source"]
