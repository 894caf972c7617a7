"""The wrappers of functions and coroutines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead import _clock, _loops
from playhead._definition import Definition
from playhead._served import Unservable


def around_function(definition: Definition) -> Callable[..., Any]:
    function = definition.function

    def call(*arguments: Any, **options: Any) -> Any:
        step = definition.step(arguments, options)
        if step is None:
            return function(*arguments, **options)
        if served := step.begin():
            try:
                if delay := served.delay():
                    _clock.sleep(delay)
                return served.result()
            except Unservable as reason:
                miss = step.miss(reason)
            step.link.settle()
            raise miss
        try:
            with step:
                result = function(*arguments, **options)
        except BaseException as error:
            step.raised(error)
            step.link.settle()
            raise
        step.returned(result)
        step.link.settle()
        return result

    return call


def around_coroutine(definition: Definition) -> Callable[..., Any]:
    function = definition.function

    async def call(*arguments: Any, **options: Any) -> Any:
        step = definition.step(arguments, options)
        if step is None:
            return await function(*arguments, **options)
        if served := await step.begin_async():
            try:
                if delay := served.delay():
                    await _loops.sleep(delay)
                return served.result()
            except Unservable as reason:
                miss = step.miss(reason)
            await step.link.settle_async()
            raise miss
        try:
            with step:
                result = await step.awaited(function(*arguments, **options))
        except BaseException as error:
            step.raised(error)
            if isinstance(error, Exception):  # One that is cancelled or closed may not wait.
                await step.link.settle_async()
            raise
        step.returned(result)
        await step.link.settle_async()
        return result

    return call
