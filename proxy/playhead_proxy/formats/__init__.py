"""Runs as files: Playhead's own fixtures, cassettes, HAR and OTLP.

`reading` tells a file's kind by its content, and hands it to `fixture/`, `vcr` or `har`. The last two build on
`foreign/`. `writing` goes the other way, to a fixture, HAR or `otlp/`. `safe` redacts whatever comes in or goes out.

A file is untrusted data. Nothing in it is run, what it may expand to is bounded, and a bad one is refused with a line
that names the file, the place and the cause. A file that is written appears whole or not at all.
"""
