"""Carries the current run and parent to wherever work is handed: threads, pools and child processes.

Only Playhead's own context variable is carried. The agent's behave as they always have.
"""

from playhead._carry import children, workers
from playhead._hook import imports

_PATCHES = {
    "threading": workers.carry_into_threads,
    "concurrent.futures.thread": lambda module: workers.carry_into_executor(module.ThreadPoolExecutor),
    "concurrent.futures.process": lambda module: workers.carry_into_executor(module.ProcessPoolExecutor),
    "multiprocessing.process": workers.carry_into_processes,
    "multiprocessing.pool": workers.carry_into_pools,
    "subprocess": children.carry_into_commands,
}


def install() -> None:
    while _PATCHES:
        imports.after(*_PATCHES.popitem())
