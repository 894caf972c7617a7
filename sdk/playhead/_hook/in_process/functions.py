"""Applies `MODULE:FUNCTION[=KIND]` for a block, in modules that are loaded already or get loaded in it."""

import gc
import inspect
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from playhead._boundary.decorator import definition_of
from playhead._hook import boundaries, journal, patching


def make_boundaries(texts: Sequence[str], script: str, block: ExitStack) -> None:
    """In a replay, raises SystemExit if a body could not be kept from running, as a launched agent does."""
    specs = [_UndoableSpec(text, block) for text in texts]
    specs += [_UndoableSpec(spec.text, block, script) for spec in specs if spec.module == "__main__" and script]
    for spec in specs:
        block.callback(patching.on_load(spec.module, spec.patch_imported))
        if module := sys.modules.get(spec.module):
            spec.patch_imported(module)
    if specs:
        block.callback(boundaries.SPECS.__setitem__, slice(None), boundaries.SPECS[:])
        boundaries.SPECS.extend(specs)
        block.callback(sys.meta_path.remove, boundaries.add_finder())


class _UndoableSpec(boundaries.Spec):
    """Unlike the launcher's spec, it also holds for those who imported the function earlier, and `stack` undoes it."""

    waiver = "no_boundary={!r}"

    def __init__(self, text: str, stack: ExitStack, module: str = "") -> None:
        super().__init__(text)
        self.module, self._stack = module or self.module, stack

    def decorate(self, function: Any) -> Any:
        self._stack.callback(patching.redirect(function, self.wrapped))
        return function

    def patch(self, namespace: dict[str, Any], is_final: bool = False) -> None:
        if inspect.isroutine(self.look_up(namespace)[1]):
            self.patch_imported(sys.modules[namespace["__name__"]])

    def patch_imported(self, module: Any) -> None:
        owner, target = None, module
        for part in self.path:
            owner, target = target, inspect.getattr_static(target, part, None)
        if target is None and self.text.startswith("__main__:"):  # It is also looked for under the script's name.
            journal.write("no-boundary", self.text, f"{module.__name__} has no {self.name}")
        elif target is None:
            self.report_missing()
        elif definition_of(target):
            self._report()
        elif function := _definition(target, module, self.name):
            if definition_of(function) is None:
                self.decorate(function)
            self._report()
        elif (wrapper := self._boundary(target)) is not target:
            setattr(owner, part, wrapper)
            self._stack.callback(setattr, owner, part, target)
            self._report()


def _definition(target: Any, module: Any, name: str) -> Any:
    """Returns the function under its decorators, even if one of them has made a tool object of it."""
    inner = inspect.unwrap(getattr(target, "__func__", target))
    if inspect.isfunction(inner) and inner.__name__ == name.rpartition(".")[2]:
        return inner
    own = (each for each in gc.get_referrers(vars(module)) if inspect.isfunction(each) and each.__qualname__ == name)
    return next(own, inner if inspect.isfunction(inner) else None)
