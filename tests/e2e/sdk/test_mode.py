"""`playhead env` tells the SDK whether it is being replayed."""

import socket


def test_env_states_the_mode_or_clears_it_when_the_sidecar_is_down(playhead):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        control = "--control", f"127.0.0.1:{holder.getsockname()[1]}"
        unknown, stated = playhead.cli("env", *control), playhead.cli("env", *control, "--mode", "record")
    assert "export PLAYHEAD_MODE=''" in unknown.lines and "--mode" in unknown.stderr
    assert "export PLAYHEAD_MODE=record" in stated.lines and not stated.stderr


def test_env_refuses_a_mode_that_the_sidecar_contradicts(playhead):
    control = playhead.serve().control.removeprefix("http://")
    assert not playhead.cli("env", "--control", control, "--mode", "replay", code=2).stdout
