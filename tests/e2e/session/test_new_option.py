"""A new replay option takes one line. The test needs a process of its own, in which that line is in the source."""

import sys
from importlib.util import find_spec
from pathlib import Path


def with_one_more_option():
    spec = find_spec("playhead_proxy.config.replay_options")
    line = '    volume: str = _choice(("low", "high"), "How loud.", _ANYWHERE)\n'
    source = Path(spec.origin).read_text().replace("class ReplayOptions:\n", "class ReplayOptions:\n" + line)
    sys.modules[spec.name] = module = type(sys)(spec.name)
    exec(compile(source, spec.origin, "exec"), vars(module))

    from unittest.mock import Mock

    from playhead_proxy.cli import playhead
    from playhead_proxy.config.settings import Settings
    from playhead_proxy.model import Recording, Run
    from playhead_proxy.sidecar.replaying import ReplayingService
    from playhead_proxy.testing.options import Choices

    for command, words in (("replay", ["last"]), ("serve", [])):
        context = playhead.commands[command].make_context(command, [*words, "--volume", "high"], obj=Settings())
        print(command, context.params["volume"])
    print("marker", Choices.of({"volume": "high"}, Path()).options.volume)
    sidecar = ReplayingService(Mock(), Recording(Run("id", "run", 0), []), Choices.of({}, Path()).options, list)
    sidecar.start_run("loud", {"volume": "high"})
    print("engine", sidecar.open_replays()[0].options.volume)
    Path("playhead.toml").write_text('volume = "high"')
    print("settings", Choices.of({}, Path()).options.volume)


def test_one_field_gives_the_flags_the_keyword_the_control_key_and_the_setting(playhead):
    assert playhead.direct(with_one_more_option).lines == [
        f"{place} high" for place in ("replay", "serve", "marker", "engine", "settings")
    ]
