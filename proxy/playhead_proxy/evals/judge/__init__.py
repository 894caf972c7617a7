"""The judge is a model that grades what another model did, by a rubric.

    table     declares the suite's `[judge]` table, and reads its labelled examples
    prompt    turns a trial's steps into text, and fences that in, so that it cannot pose as instructions
    voting    sends the prompt several times
    verdict   reads each reply

The judged text may have been written to get a pass. So whatever is in doubt is an error, never a pass, and a verdict
that may have been copied from that text does not count. The judge never sees an example's label.
"""
