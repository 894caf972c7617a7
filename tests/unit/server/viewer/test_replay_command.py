import shlex
from pathlib import Path

import pytest

from playhead_proxy.model import Pins
from playhead_proxy.server.viewer.api import replay_command, shell_words
from tests.unit.server.viewer import samples


def test_a_shell_without_dollar_quotes_still_sees_one_word_for_each():
    assert len(shlex.split(shell_words(samples.AWKWARD))) == len(samples.AWKWARD)


@pytest.mark.parametrize(
    ("run_id", "command", "store", "expected"),
    [
        ("abc", ["python", "my agent.py"], ".playhead", "abc -- python 'my agent.py'"),
        ("abc", ["agent"], "my runs", "abc --store 'my runs' -- agent"),
        ("abc", None, ".playhead", "abc -- COMMAND"),
        ("abc", "agent; more", ".playhead", "abc -- COMMAND"),
        ("abc", ["agent", 7], ".playhead", "abc -- COMMAND"),
        ("abc", ["agent", "a\0b"], ".playhead", "abc -- COMMAND"),
        ("--partial", ["agent"], ".playhead", "RUN -- agent"),
    ],
)
def test_the_replay_command_takes_from_a_recording_only_what_is_a_command(run_id, command, store, expected):
    assert (
        replay_command(samples.run(run_id, pins=Pins.from_stored({"command": command})), Path(store))
        == f"playhead replay {expected}"
    )
