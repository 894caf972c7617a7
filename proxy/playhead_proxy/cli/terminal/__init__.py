"""Prints runs, diffs and evaluations for a person to read.

Every line goes through `style`, which spells control characters out, so recorded text can never be a terminal escape.
These modules only lay things out: what a step meant comes from `insight`, and every figure from `evals.summary`.
"""
