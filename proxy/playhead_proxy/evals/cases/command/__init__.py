"""A case that runs the agent, with the model live and everything else served.

`case` makes a `Task` for each trial, and `trial` starts a process for it, here or on a worker. That process's
`__main__` replays the agent, while `interceptor` stands between the agent and its model. A trial never makes more
model calls than its share of the budget, and ends when its supervisor does.
"""

from playhead_proxy.evals.cases.command.case import CommandCase
from playhead_proxy.evals.cases.command.trial import end_all

__all__ = ["CommandCase", "end_all"]
