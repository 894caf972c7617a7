"""The table of commands, and how the command line refuses bad input."""

import pytest
from click.testing import CliRunner

from playhead_proxy import cli
from playhead_proxy.cli import COMMANDS
from playhead_proxy.session import FAILED


@pytest.mark.parametrize("name", COMMANDS)
def test_a_line_of_the_help_is_the_first_sentence_of_its_command(name):
    assert COMMANDS[name][1] == cli.playhead.commands[name].get_short_help_str(limit=200)


def test_the_help_lists_every_command_and_each_has_its_own():
    listed = CliRunner().invoke(cli.playhead, ["--help"]).output
    assert [name for name in COMMANDS if f"\n  {name} " not in listed] == []
    assert "--grep TEXT" in CliRunner().invoke(cli.playhead, ["ls", "--help"]).output


@pytest.mark.parametrize(
    "words", [["show", "no-such-run"], ["ls", "--no-such-option"], ["no-such-command"]], ids=" ".join
)
def test_bad_input_exits_2_with_one_line_that_names_it(playhead, words):
    result = playhead.cli(*words, code=2)

    (line,) = result.stderr.splitlines()
    assert words[-1] in line
    assert result.stdout == ""


def test_a_reverse_url_with_a_query_is_refused(playhead):
    refusal = playhead.cli("serve", "--reverse", "127.0.0.1:0=http://127.0.0.1:9/v1?key=1", code=2)
    assert "HOST:PORT=URL" in refusal.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["replay", "no-such-run", "--", "touch", "ran"], "no-such-run"),
        (["record", "--no-such-option", "--", "touch", "ran"], "--no-such-option"),
        (["record", "--label", "no-equals-sign", "--", "touch", "ran"], "no-equals-sign"),
        (["record", "--store", "a-file", "--", "touch", "ran"], "a-file"),
        (["record"], "command"),
    ],
    ids=["unknown-run", "unknown-option", "bad-label", "unusable-store", "no-command"],
)
def test_playheads_own_failure_exits_125_without_starting_the_agent(playhead, words, cause):
    (playhead.cwd / "a-file").touch()

    result = playhead.cli(*words, code=FAILED)

    assert cause in result.stderr.lower()
    assert "Traceback" not in result.stderr
    assert (result.stdout, (playhead.cwd / "ran").exists()) == ("", False)
