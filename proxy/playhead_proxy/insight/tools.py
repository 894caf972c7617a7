"""Tools that a model asked for and that left no step. Their code will run for real in every replay."""

import re

from playhead_proxy.model import Call, Step
from playhead_proxy.wire.meaning import McpCall, ModelCall

# Frameworks dress up a handoff or a structured answer as a tool, but run none of the user's code for it.
_NOT_CODE = re.compile(r"transfer_(?:back_)?to_\w+|final_result\w*|final_answer|json_tool_call|json_output|[A-Z]\w*")


class Tools:
    def __init__(self) -> None:
        self._asked_for: dict[str, None] = {}
        self._recorded: set[str] = set()

    def add(self, step: Step, call: ModelCall | McpCall | None) -> None:
        if isinstance(call, ModelCall):
            self._asked_for |= dict.fromkeys(each.name for each in call.answer.tool_calls)
        elif call and call.tool:
            self._recorded.add(call.tool)
        elif isinstance(step.input, Call):
            self._recorded.add(step.name.rpartition(".")[2])

    def unguarded(self) -> list[str]:
        # MCP clients put the server's name before a tool's.
        names = (name for name in self._asked_for if name and not _NOT_CODE.fullmatch(name))
        return [name for name in names if not any(name == each or name.endswith(f"_{each}") for each in self._recorded)]
