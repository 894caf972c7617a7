"""Builds the redactor, from the secrets that an agent started here can see."""

import logging
import os
import stat
from collections import ChainMap
from collections.abc import Mapping
from functools import cache
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.session.messages import say

_say_once = cache(say)


def build_redactor(secrets: Declared, environment: Mapping[str, str] | None = None) -> Redactor:
    return Redactor(visible_environment() if environment is None else environment, secrets)


def visible_environment() -> ChainMap[str, str]:
    """Gives our variables, and behind them those of a `.env` file that the agent may load.

    The agent may let the file win, so redaction looks for the values of both.
    """
    return ChainMap(dict(os.environ), {name: value for name, value in _dotenv().items() if value})


def _dotenv() -> dict[str, str | None]:
    file = Path(".env")
    if not os.path.lexists(file) or os.path.exists(file / "pyvenv.cfg"):
        return {}
    try:
        # Reading a pipe would take its content away from the agent.
        if not stat.S_ISREG(file.stat().st_mode):
            raise ValueError("it is not a regular file")
        text = file.read_text("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise ValueError("it is not in UTF-8")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        _say_once(f"cannot read {file.absolute()}: {cause}. Its secrets are not known, and may be stored.")
        return {}
    for statement in parse_stream(StringIO(text)):
        if statement.error:
            source, first = statement.original
            line = first + source.count("\n", 0, len(source) - len(source.lstrip()))
            _say_once(f"cannot read line {line} of {file.absolute()}. A secret there is not known, and may be stored.")
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    return dotenv_values(stream=StringIO(text))
