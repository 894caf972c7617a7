"""The keywords of the marker and of `playhead.replay`, with their defaults from the variables and the settings."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from playhead._embedding import encode
from playhead_proxy.config import settings
from playhead_proxy.config.replay_options import ReplayOptions, Where, options_in
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.errors import PlayheadError
from playhead_proxy.session.options import resolve

# An enclosing `playhead replay` sets these variables for its own guard.
_NOT_FROM_VARIABLES = ("allow", "write")


@dataclass(frozen=True, slots=True)
class Choices:
    settings: settings.Settings
    options: ResolvedOptions
    store: Path

    @classmethod
    def of(cls, keywords: Mapping[str, Any], folder: Path) -> Self:
        """Relative paths start at `folder`, and the settings are those found from there."""
        found, given = settings.find(folder.absolute()), dict(keywords)
        store = given.pop("store", None) or os.environ.get("PLAYHEAD_STORE") or found.defaults.get("store", ".playhead")
        if isinstance(stubs := given.get("stub"), Mapping):
            given["stub"] = {selector: _stub(answer) for selector, answer in stubs.items()}
        values = {}
        for name, option in options_in(Where.PYTEST).items():
            variable = name not in _NOT_FROM_VARIABLES and option.variable(name)
            text = variable and os.environ.get(variable)
            values[name] = option.from_variable(text) if text else found.defaults.get(name)
        defaults = ReplayOptions().with_values(values, Where.PYTEST)
        options = defaults.with_values(given, Where.PYTEST, folder)
        for name in ("boundaries", "write"):
            if given.get(name) is not None:
                options = replace(options, **{name: getattr(defaults, name) + getattr(options, name)})
        return cls(found, resolve(options, found.rules), Path(str(store)).expanduser())

    @property
    def needs_a_run(self) -> bool:
        """Whether the options name steps, which only a run that exists can have."""
        return bool(self.options.cuts or self.options.step)


def _stub(answer: object) -> object:
    """Only a test can give a Python value as an answer. It is encoded as the SDK would have sent it."""
    try:
        return answer if isinstance(answer, os.PathLike | bytes) else json.dumps(encode(answer)).encode()
    except Exception as error:
        raise PlayheadError(f"the option `stub` is wrong: a stub cannot be encoded: {error}") from None
