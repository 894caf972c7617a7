"""What to tell the user about a tool whose code will run again in replay, with the line that prevents it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from playhead_proxy.launch import definitions
from playhead_proxy.model import Pins
from playhead_proxy.text import clip, printable

_MOST = 10
# A framework's package, what shows that a file uses it, and the line that makes its tools boundaries.
_FRAMEWORKS = (
    ("langgraph", r"langgraph|langchain", "graph = playhead.langgraph.instrument(graph)"),
    ("openai-agents", r"from agents\b|import agents\b", "playhead.openai_agents.instrument()"),
    ("pydantic-ai-slim", r"pydantic_ai", "playhead.pydantic_ai.instrument()"),
)


def warnings(tools: Sequence[str], pins: Pins) -> Iterator[tuple[str, str]]:
    """Each tool's problem, and its remedy."""
    for tool in tools[:_MOST]:
        problem = f"the model asked for {clip(tool, 100)}, and no step of that name was recorded, "
        problem += "so it will run for real in replay"
        yield printable(problem), printable(_remedy(tool, pins))


def _remedy(tool: str, pins: Pins) -> str:
    if pins.python is None:
        return "its HTTP calls will be served; keep it from doing anything else while PLAYHEAD_MODE is replay"
    found = definitions.find(tool, pins, Path.cwd()) if tool.isidentifier() else None
    if found is None:
        return f"to prevent that, put @playhead.boundary(name={clip(tool, 100)!r}) on its function"
    source = found.file.read_text(errors="replace")
    for package, sign, line in _FRAMEWORKS:
        if any(each.startswith(f"{package}==") for each in pins.packages or ()) and re.search(sign, source):
            return f"to prevent that, add: {line}"
    return f"to prevent that, record with --boundary {found.module}:{found.function}"
