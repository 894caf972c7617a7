"""All that a user's program can depend on, a line each. `python -m tests.compatibility.surface` prints it."""

import dataclasses
import inspect
from importlib import import_module
from unittest.mock import Mock

import click

import playhead
from playhead_proxy.cli import playhead as cli
from playhead_proxy.config.keys import SettingsTable
from playhead_proxy.config.replay_options import Where, options_in
from playhead_proxy.evals.judge.table import JudgeTable
from playhead_proxy.evals.suite_keys import BaselineTable, CaseTable, SuiteTable
from playhead_proxy.server.control import SdkEndpoint
from playhead_proxy.sidecar.service import Service
from playhead_proxy.testing import calls, replaying

ADAPTERS = ("asgi", "langgraph", "openai_agents", "pydantic_ai")
OF_A_REPLAY = ("calls", "call", "ending", "report")


def lines():
    return sorted({*_python(), *_commands(), *_routes(), *_keys()})


def _python():
    for name in playhead.__all__:
        yield _signature(f"playhead.{name}", getattr(playhead, name))
    for module in (import_module(f"playhead.{name}") for name in ADAPTERS):
        for name, value in vars(module).items():
            if not name.startswith("_") and callable(value) and value.__module__ == module.__name__:
                yield _signature(f"{module.__name__}.{name}", value)
    yield from (_signature(f"Replay.{name}", getattr(replaying.Replay, name)) for name in OF_A_REPLAY)
    names = [*(field.name for field in dataclasses.fields(calls.Call)), *vars(calls.Call)]
    yield from (f"python Call.{name}" for name in names if not name.startswith("_") and name != "of")
    yield from (f"python pytest.mark.playhead({name}=)" for name in (*options_in(Where.PYTEST), "store"))


def _signature(name, value):
    if isinstance(value, property):
        return f"python {name}"
    if isinstance(value, type) and issubclass(value, BaseException):
        return f"python {name} is a {value.__base__.__name__}"
    plain = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(value).parameters.values()
    ]
    return f"python {name}{inspect.Signature(plain)}".replace("Ellipsis", "...")


def _commands():
    for name, command in {"": cli, **cli.commands}.items():
        start = f"playhead {name}".strip()
        arguments = (each.human_readable_name for each in command.params if isinstance(each, click.Argument))
        yield " ".join(["command", start, *arguments])
        for option in (each for each in command.params if isinstance(each, click.Option)):
            values = getattr(option.type, "choices", [""] if option.is_flag else ["VALUE"])
            for flag in (*option.opts, *option.secondary_opts):
                yield from (f"flag {start} {flag} {value}".strip() for value in values)
            if option.envvar:
                yield f"variable {start} {option.envvar}"


def _routes():
    for route in (*Service.routes(Mock(), Mock()), *SdkEndpoint(Mock()).routes):
        yield f"route {route.method} {route.path}"


def _keys():
    tables = {
        "settings": SettingsTable.__struct_fields__,
        "suite": SuiteTable.__struct_fields__,
        "suite.case": CaseTable.__struct_fields__,
        "suite.variant": BaselineTable.__struct_fields__,
        "suite.judge": JudgeTable.__struct_fields__,
    }
    return (f"key {name}.{key}" for name, keys in tables.items() for key in keys)


if __name__ == "__main__":
    print(*lines(), sep="\n")
