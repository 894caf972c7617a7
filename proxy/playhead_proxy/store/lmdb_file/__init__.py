"""Reads LMDB's data file without LMDB, which trusts its pages.

A damaged offset can lead LMDB out of its map, which is a fatal signal, or to an outdated page whose records still pass
their checksums. So no page reaches it unchecked. `tree` reads the pages that a search needs, and `audit` checks
the file as a whole. The layout is that of LMDB 0.9 on a 64-bit machine.
"""
