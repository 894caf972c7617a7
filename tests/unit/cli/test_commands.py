"""The table of commands, from which `playhead --help` is made without importing any."""

import pytest
from click.testing import CliRunner

from playhead_proxy.cli import COMMANDS, playhead


@pytest.mark.parametrize("name", COMMANDS)
def test_a_line_of_the_help_is_the_first_sentence_of_its_command(name):
    assert COMMANDS[name][1] == playhead.commands[name].get_short_help_str(limit=200)


def test_the_help_lists_every_command_and_each_has_its_own():
    listed = CliRunner().invoke(playhead, ["--help"]).output
    assert [name for name in COMMANDS if f"\n  {name} " not in listed] == []
    assert "--grep TEXT" in CliRunner().invoke(playhead, ["ls", "--help"]).output
