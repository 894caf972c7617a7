"""Reports the values that the agent makes up, as evidence that a changed id in a request is no real change.

A `made` line holds a whole id or temporary name. A `drawn` line holds randomness from which the agent may spell one.
"""

from __future__ import annotations

import _thread
import os
import time

from playhead._hook import addresses, journal, patching, pins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_UUIDS = ("uuid1", "uuid4", "uuid6", "uuid7")
_FEWEST_BYTES, _MOST_BYTES = 4, 256
_DRAWS_PER_SECOND = 5000
"""A simulation draws millions of numbers, and must not wait for each to be written down."""

_FIXED = "_playhead_is_fixed"
"""Marks a generator that the agent has given a constant seed. What it gives is as constant."""

_MOST_REMEMBERED = 200_000
made: dict[str, int] = {}
"""The ids that this process has made, without their dashes, each with its place in the order. `_state` reads it."""

_second = 0
_draws: dict[str, int] = {}
"""In this second, by source, so that a busy one does not silence the others."""


@patching.once
def install() -> None:
    journal.write("drawn", "watching")
    patching.wrap(os, "urandom", patching.Builtin(_reporting(os.urandom, _drawn_bytes)))
    os.urandom.__module__ = "os"  # Where pickle will look for it.
    _watch("uuid", _made, *_UUIDS)
    _watch("secrets", _made, "token_hex", "token_urlsafe")
    _watch("tempfile", _made, "_RandomNameSequence.__next__")
    _watch("random", _seeded, "Random.seed")
    _watch("random", _chosen, "Random.choices", "Random.sample")
    _watch("random", _chosen_one, "Random.choice")
    patching.after("random", _watch_bits)
    # Libraries whose randomness comes from native code, or is spelt in a way of their own.
    for library in ("uuid_utils", "uuid_utils.compat", "fastuuid"):
        _watch(library, _drawn_text, *_UUIDS)
    _watch("nanoid.method", _drawn_text, "method")
    _watch("cuid2.generator", _drawn_text, "Cuid.generate")
    _watch("shortuuid.main", _drawn_unless_named, "ShortUUID.uuid")


def _watch(module_name: str, report: Callable[..., None], *names: str) -> None:
    """`report` is given the result of each call of the named functions, and then its arguments."""

    def patch(module: object) -> None:
        for holder, _, name in (dotted.rpartition(".") for dotted in names):
            owner = getattr(module, holder) if holder else module
            if hasattr(getattr(owner, name, None), "__code__"):
                patching.redirect(getattr(owner, name), lambda generate: _reporting(generate, report))
            elif hasattr(owner, name):
                patching.wrap(owner, name, patching.Builtin(_reporting(getattr(owner, name), report)))

    patching.after(module_name, patch)


def _reporting(generate: Any, report: Callable[..., None]) -> Any:
    def reported(*arguments: object, **options: object) -> object:
        value = generate(*arguments, **options)
        report(value, *arguments, *options.values())
        return value

    return reported


def _made(value: object, *_: object) -> None:
    if not addresses.is_exempt():
        journal.write("made", str(value))
        if len(made) < _MOST_REMEMBERED:
            made.setdefault(str(value).replace("-", ""), len(made))


def _drawn(source: str, *fields: str) -> None:
    global _second, _draws
    if (now := int(time.monotonic())) != _second:
        _second, _draws = now, {}
    if (count := _draws.get(source, 0)) < _DRAWS_PER_SECOND and not addresses.is_exempt():
        _draws[source] = count + 1
        journal.write("drawn", *fields)


def _drawn_text(value: object, *_: object) -> None:
    _drawn("library", "text", str(value))


def _drawn_bytes(value: bytes, *_: object) -> None:
    if _FEWEST_BYTES <= len(value) <= _MOST_BYTES:
        _drawn("system", "bytes", value.hex())


def _drawn_unless_named(value: str, generator: object, name: object = None, *_: object) -> None:
    if not isinstance(name, str):
        _drawn_text(value)


def _watch_bits(random: Any) -> None:
    random._urandom = os.urandom
    draw = random.Random.getrandbits

    def getrandbits(self: object, bits: int, /) -> int:
        number: int = draw(self, bits)
        if 8 * _FEWEST_BYTES <= bits <= 8 * _MOST_BYTES and not getattr(self, _FIXED, False):
            _drawn("bits", "bytes", number.to_bytes((bits + 7) // 8, "big").hex())
        return number

    patching.wrap(random.Random, "getrandbits", getrandbits)
    random.getrandbits = random._inst.getrandbits


def _seeded(_: object, generator: object, seed: object = None, *__: object) -> None:
    vars(generator)[_FIXED] = not (seed is None or isinstance(seed, pins.Seed) or _is_the_clock(seed))


def _is_the_clock(seed: object) -> bool:
    now, units = time.time(), (1, 1e3, 1e6, 1e9)
    return isinstance(seed, (int, float)) and any((now - 2) * unit < seed < (now + 1) * unit for unit in units)


def _chosen_one(item: object, generator: object, *_: object) -> None:
    if type(item) is str and len(item) == 1:
        _chosen([item], generator)


def _chosen(items: list[object], generator: object, *_: object) -> None:
    are_letters = len(items) <= _MOST_BYTES and all(type(item) is str and len(item) == 1 for item in items)
    if are_letters and not getattr(generator, _FIXED, False):
        _drawn("letters", "chosen", "".join(map(str, items)), f"{os.getpid()} {_thread.get_ident()}")
