"""A model that grades what another did, by a rubric.

`transcript` turns steps into text, `briefing` wraps that so that it cannot pose as instructions, `endpoint` addresses
it, `verdict` reads the reply, and `voting` does all that several times. Whatever is in doubt is an error, never a pass.
"""

from playhead_proxy.evals.judge.prompt import Example, Rubric
from playhead_proxy.evals.judge.table import parse
from playhead_proxy.evals.judge.voting import Judge, Judgement

__all__ = ["Example", "Judge", "Judgement", "Rubric", "parse"]
