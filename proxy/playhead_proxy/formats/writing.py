"""Writes a run that has been redacted to a file, to stdout or, as spans, to a URL."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, har
from playhead_proxy.formats.fixture.rules import warnings
from playhead_proxy.model import Recording, new_id


def is_endpoint(output: str) -> bool:
    return output.lower().startswith(("http://", "https://"))


def deliver(recording: Recording, form: str, output: str, say: Callable[[str], None]) -> str:
    """Returns where it went, in words. `form` is `fixture`, `har` or `otlp`."""
    if form == "otlp":
        from playhead_proxy.formats import otlp

        if is_endpoint(output):
            return otlp.send(recording, output, os.environ)
        return _write(output, otlp.dump(recording, os.environ))
    if form == "har":
        return _write(output, [har.dump(recording)])
    text = fixture.dump_checked(recording)
    for warning in warnings(recording, text):
        say(warning)
    return _write(output, [text])


def _write(output: str, texts: Iterable[str]) -> str:
    data = (text.encode(errors="backslashreplace") for text in texts)
    if output == "-":
        sys.stdout.buffer.writelines(data)
        return "stdout"
    path = Path(output).expanduser()
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                device.writelines(data)
        else:
            write_atomically(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise PlayheadError(f"cannot write {output}: {error.strerror}") from None
    return output


def write_atomically(path: Path, data: Iterable[bytes]) -> None:
    """Replaces the file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".playhead-{new_id()}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.writelines(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
