"""Records every example's two fixtures again, with the faulty agent against the stand-ins: `make examples`."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from examples.incidents import INCIDENTS, Incident
from examples.standins.network import serving
from playhead_proxy.formats.fixture.reader import load
from playhead_proxy.formats.fixture.writer import dump
from playhead_proxy.model import Pins

# These describe the machine that recorded. The agents send no path, so matching has no use for them.
LOCAL_PINS = {"command", "cwd", "home", "temp", "commit", "dirty", "packages", "credentials"}


def record(incident: Incident, arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """The text of a fixture."""
    with tempfile.TemporaryDirectory() as store:
        playhead = [sys.executable, "-m", "playhead_proxy", "--store", store]
        agent = [sys.executable, str(incident.faulty), *arguments]
        subprocess.run([*playhead, "record", "--name", incident.name, "--", *agent], env=environment, check=True)
        recording = load(subprocess.check_output([*playhead, "export", "last", "-o", "-"], encoding="utf-8"))
    pins = {name: value for name, value in recording.run.pins.to_stored().items() if name not in LOCAL_PINS}
    return dump(replace(recording, run=replace(recording.run, pins=Pins.from_stored(pins))))


def main() -> None:
    with serving() as network:
        for incident in INCIDENTS:
            for name, arguments in {"incident": incident.bad_arguments, "good": incident.good_arguments}.items():
                text = record(incident, arguments, network.environment | {"TZ": "UTC"})
                Path(incident.folder, f"{name}.playhead").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
