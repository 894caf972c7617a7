"""Turns the tables of rules, from the settings or from a fixture, into `Rules`."""

import re
from collections.abc import Callable, Mapping

from playhead_proxy.config import ConfigError, at
from playhead_proxy.match import canonical
from playhead_proxy.match.rules import Alias, Host, Rules, Selector, Volatile
from playhead_proxy.redact import Declared
from playhead_proxy.text import clip


def rule_tables(table: Mapping[str, object]) -> dict[str, object]:
    """Returns those of the table's keys that hold rules, as they were written."""
    from playhead_proxy.config.keys import RulesTable

    return {key: table[key] for key in RulesTable.__struct_fields__ if key in table}


def parse(
    table: Mapping[str, object], prefix: str = "", *, compile: Callable[[str], re.Pattern[str]] = re.compile
) -> Rules:
    """Reads the rules in a table, and passes over its other keys. Raises `ConfigError`."""
    from playhead_proxy.config.keys import RulesTable, StepRule, VolatileRule
    from playhead_proxy.config.validation import convert, listed

    def pattern(text: str) -> re.Pattern[str]:
        if "\b" in text:
            raise ValueError("between double quotes, \\b is a backspace; put the pattern between single quotes")
        return compile(text)

    def volatile(index: int, rule: VolatileRule) -> Volatile:
        with at("volatile", index):
            if not (rule.path or rule.pattern):
                raise ValueError("it needs a path or a pattern")
            return Volatile(
                _parsed(canonical.parse_path, rule.path, "path") if rule.path else None,
                _parsed(pattern, rule.pattern, "pattern") if rule.pattern else None,
                _parsed(Selector.parse, rule.step, "step") if rule.step else None,
            )

    def selectors(key: str, rules: tuple[StepRule, ...]) -> tuple[Selector, ...]:
        return tuple(_parsed(Selector.parse, rule.step, key, index, "step") for index, rule in enumerate(rules))

    def secrets[T](key: str, read: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(_parsed(read, text, "secrets", key) for text in listed(getattr(written.secrets, key)))

    written = convert(rule_tables(table), RulesTable)
    names = {key: secrets(key, str) for key in ("env", "headers", "fields", "keep")}
    return Rules(
        volatile=tuple(volatile(index, rule) for index, rule in enumerate(written.volatile)),
        aliases=tuple(
            Alias(*(_parsed(Host.parse, getattr(rule, key), "alias", index, key) for key in ("recorded", "now")))
            for index, rule in enumerate(written.alias)
        ),
        ignore=selectors("ignore", written.ignore),
        ignore_telemetry=written.ignore_telemetry,
        mutates=selectors("mutates", written.mutates),
        read_only=selectors("read_only", written.read_only),
        secrets=Declared(patterns=secrets("patterns", pattern), **names),
        table_prefix=prefix,
    )


def _parsed[T](read: Callable[[str], T], text: str, *place: str | int) -> T:
    try:
        text.encode()  # JSON, unlike TOML, can spell half a surrogate pair.
        return read(text)
    except (ValueError, re.error, OverflowError, RecursionError) as error:
        raise ConfigError(place, f"{clip(text, 200)!r} is not valid: {error}") from None
