"""Evaluations call the live model many times, and report how often it gets a recorded case right.

A *case* is a recorded model call to send again, or a whole agent to run. A *variant* changes its calls, and the
baseline is the variant that the others are compared with. A *trial* is one try of one case under one variant, and a
*series* is all such tries. This is the way through:

    suite_keys, suite   declare and load the suite file
    runner              plans the series, makes their trials on the threads of `pool`, and stores each as a run
    cases/              makes one trial, here or on a cluster (`executors`)
    variant, client     change a call and send it, with a key from `credentials`, within the `budget`
    checks, judge/      grade the trial, which gives the `results`
    summary             turns results into rates and verdicts, with the exact tests in `statistics`
    reports/            writes a summary as JSON, JUnit XML or HTML

`blame/` uses the same client to find the part of a prompt behind one bad decision.

These always hold:

- Whatever can be known to be wrong without a call is reported before any call is paid for.
- Every call is first reserved in the one budget, retries and the judge's calls included.
- A key goes only to its provider's own host, to loopback, or to an address that the user named.
- A call with tools that the provider would run for real is sent again only if the user allowed that.
- A trial without a whole answer is an error. It is counted apart, and is in no pass rate.
- A trial is stored, redacted, as soon as it ends, so an interrupted evaluation can be resumed.
"""
