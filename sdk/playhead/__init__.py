"""The part of Playhead that runs inside the agent. Standard library only, Python 3.10+."""
