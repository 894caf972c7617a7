"""Commands that `subprocess` starts. Python reads its scope from a variable; any other has it in its proxy URL."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from playhead import _context
from playhead._hook import addresses, imports
from playhead._stamps import proxy

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ws_proxy", "wss_proxy")
_POSITION_OF_ENV = 10
# What is left of a password without these is a token, which the child needs too.
_NOT_THE_TOKEN = re.compile(r"^x$|(^|~)([0-9a-f]{16})?\.([0-9a-f]{16})?$")


def carry_into_commands(subprocess: Any) -> None:
    real = subprocess.Popen.__init__

    def start(self: object, /, *arguments: Any, **options: Any) -> None:
        scope = _context.current()
        if not scope.is_empty:
            if len(arguments) > _POSITION_OF_ENV:
                before, (given, *after) = arguments[:_POSITION_OF_ENV], arguments[_POSITION_OF_ENV:]
                arguments = (*before, _environment(given, scope), *after)
            else:
                options["env"] = _environment(options.get("env"), scope)
        real(self, *arguments, **options)

    imports.wrap(subprocess.Popen, "__init__", start)


def _environment(given: Mapping[Any, Any] | None, scope: _context.Scope) -> dict[Any, Any]:
    variables = dict(os.environ if given is None else given)
    if "PLAYHEAD_URL" in variables:
        variables[_context.VARIABLE] = str(scope)
    for name, value in variables.items():
        if isinstance(name, str) and isinstance(value, str) and name.lower() in _PROXY_VARIABLES:
            variables[name] = _with_scope(value, scope)
    return variables


def _with_scope(url: str, scope: _context.Scope) -> str:
    address = proxy.address()
    if not address[1] or addresses.of_url(url) != address:
        return url
    credentials, _, place = url.rpartition("://")[2].rpartition("@")
    user, _, password = credentials.partition(":")
    token = _NOT_THE_TOKEN.sub("", password)
    name, _, ids = str(scope).partition(":")
    return f"http://{name if scope.run else user or name}:{token + '~' if token else ''}{ids}@{place}"
