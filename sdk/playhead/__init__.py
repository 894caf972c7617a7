"""The part of Playhead that runs inside the agent. Standard library only, Python 3.10+.

The start-up hook imports this file in every process, so it imports nothing until a name is asked for.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from playhead import langgraph as langgraph
    from playhead import openai_agents as openai_agents
    from playhead import pydantic_ai as pydantic_ai
    from playhead._boundary.decorator import boundary as boundary
    from playhead._boundary.runs import pin as pin
    from playhead._boundary.runs import run as run
    from playhead._boundary.runs import snapshot as snapshot
    from playhead._boundary.wrap import wrap as wrap
    from playhead._client.link import flush as flush
    from playhead._client.link import replaying as replaying
    from playhead._errors import ReplayEnded as ReplayEnded
    from playhead._errors import ReplayMiss as ReplayMiss
    from playhead._product import replay as replay
    from playhead._values import register_codec as register_codec

_HOMES = {
    "ReplayEnded": "_errors",
    "ReplayMiss": "_errors",
    "boundary": "_boundary.decorator",
    "flush": "_client.link",
    "pin": "_boundary.runs",
    "register_codec": "_values",
    "replay": "_product",
    "replaying": "_client.link",
    "run": "_boundary.runs",
    "snapshot": "_boundary.runs",
    "wrap": "_boundary.wrap",
}
_ADAPTERS = ("langgraph", "openai_agents", "pydantic_ai")

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name in _ADAPTERS:
            return __import__(f"playhead.{name}", fromlist=["instrument"])
        if name not in _HOMES:
            raise AttributeError(f"module 'playhead' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"playhead.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
