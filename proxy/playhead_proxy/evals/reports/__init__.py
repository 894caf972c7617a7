"""Writes a `Summary` as JSON for programs, as JUnit XML for CI, and as an HTML page for people.

No report does arithmetic or decides anything, so all three agree on whether the evaluation is ok. Names, reasons and
trajectories may hold whatever a model said, and each format escapes them.
"""
