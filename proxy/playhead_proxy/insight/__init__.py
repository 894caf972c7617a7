"""Reads runs for people and for the programs that they write. Nothing here changes a run or a store.

    views, timeline   give a run as JSON, and as a story of what was new in each step
    search, diff      find a text in a run, and the real differences between two
    pins, drift       tell how runs' pins differ, and where the model behind a name changed
    duplicates        tells whether a store has an imported run already

The terminal and the viewer show these same results. A diff counts a difference only if a replay would.
"""
