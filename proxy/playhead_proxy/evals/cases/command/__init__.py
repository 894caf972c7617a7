"""A case that runs the agent, with the model live and everything else served.

`case` makes a `Task` for each trial. `supervision` starts a process for it, here or on a worker, whose `__main__`
replays the agent while `steering` stands between it and the model.
"""

from playhead_proxy.evals.cases.command.case import CommandCase
from playhead_proxy.evals.cases.command.supervision import end_all

__all__ = ["CommandCase", "end_all"]
