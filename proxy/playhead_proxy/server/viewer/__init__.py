"""The viewer is a read-only JSON API over a store, and the page in static/ that shows it.

    app            serves the page and the API, and refuses everybody but the user
    api            names the endpoints, and reads their parameters
    run_source     finds, lists and searches the runs
    waterfall      gives a run's steps as rows, and then only the rows that have changed
    conversation   gives what the steps meant
    exchange       gives one step as it was on the wire

These always hold:

- No data is sent without the token, or to a request that another site made.
- Recorded bytes leave only as strings inside JSON, so a browser never renders or runs them.
- Long runs and large bodies are sent a page at a time, and read on a worker thread.
"""
