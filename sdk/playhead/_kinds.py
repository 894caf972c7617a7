"""The kinds of step, for the SDK and the product alike. A new kind needs only a member here."""

from enum import Enum


class Kind(str, Enum):
    LLM = "llm"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    MEMORY = "memory"
    HTTP = "http"
    INBOUND = "inbound"
    STATE = "state"

    def __str__(self) -> str:
        """Gives the value, as the `StrEnum` that Python 3.10 lacks would."""
        return self.value

    @property
    def only_reads(self) -> bool:
        """Whether such a call changes nothing outside the agent, so that a broad `--live` selector may run it."""
        return self in (Kind.LLM, Kind.RETRIEVAL, Kind.MEMORY, Kind.STATE)


DECLARABLE_KINDS = tuple(kind.value for kind in Kind if kind not in (Kind.INBOUND, Kind.STATE))
"""What a user may give a boundary. Only Playhead's own integrations make the others."""
