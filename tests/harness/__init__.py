"""Real origins, agents and `playhead` processes for end-to-end tests, all on loopback. Fixtures are in conftest.py."""
