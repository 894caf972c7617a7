"""The wrappers of functions and coroutines.

The wrappers of generators and async generators.

A step begins when the body would: at the first item asked for. Closing is handled as what it is, a GeneratorExit
thrown in. The body is inside the step only while it runs, never while its consumer does.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from playhead import _runtime
from playhead._boundary.definition import Definition
from playhead._boundary.served import Served, Unservable
from playhead._boundary.step import Step


def around_function(definition: Definition) -> Callable[..., Any]:
    function = definition.function

    def call(*arguments: Any, **options: Any) -> Any:
        step = definition.step(arguments, options)
        if step is None:
            return function(*arguments, **options)
        if served := step.begin():
            try:
                if delay := served.delay():
                    _runtime.sleep(delay)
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
                    await _runtime.sleep_async(delay)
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


def around_generator(definition: Definition) -> Callable[..., Any]:
    function = definition.function

    def generate(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
        step = definition.step(arguments, options)
        if step is None:
            return (yield from function(*arguments, **options))
        if served := step.begin():
            return (yield from _serve(step, served))
        return (yield from _watch(step, lambda: function(*arguments, **options)))

    return generate


def around_async_generator(definition: Definition) -> Callable[..., Any]:
    function = definition.function

    async def generate(*arguments: Any, **options: Any) -> AsyncGenerator[Any, Any]:
        step = definition.step(arguments, options)
        if step is None:
            source = function(*arguments, **options)
        elif served := await step.begin_async():
            source = _serve_async(step, served)
        else:
            source = _watch_async(step, lambda: function(*arguments, **options))
        resumed = _start_unseen(source)
        while True:
            try:
                item = await resumed
            except StopAsyncIteration:
                return
            try:
                sent = yield item
            except BaseException as thrown:
                resumed = source.athrow(thrown)
            else:
                resumed = source.asend(sent)

    return generate


def _watch(step: Step, start: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    step.expect_items()
    sent, thrown = None, None
    try:
        body = start()
        while True:
            try:
                with step:
                    item = body.send(sent) if thrown is None else body.throw(thrown)
            except StopIteration as stop:
                _finish(step, stop.value, thrown)
                return stop.value
            step.yielded(item)
            try:
                sent, thrown = (yield item), None
            except BaseException as error:
                sent, thrown = None, error
            if not isinstance(thrown, GeneratorExit):
                step.replied(sent, thrown)
    except BaseException as error:
        _fail(step, error, thrown)
        raise
    finally:
        step.link.settle()


async def _watch_async(step: Step, start: Callable[[], AsyncGenerator[Any, Any]]) -> AsyncGenerator[Any, Any]:
    step.expect_items()
    thrown = None
    try:
        body = start()
        resumed = _start_unseen(body)
        while True:
            try:
                with step:
                    item = await step.awaited(resumed, body)
            except StopAsyncIteration:
                _finish(step, None, thrown)
                break
            step.yielded(item)
            try:
                sent, thrown = (yield item), None
            except BaseException as error:
                sent, thrown = None, error
            if not isinstance(thrown, GeneratorExit):
                step.replied(sent, thrown)
            resumed = body.asend(sent) if thrown is None else body.athrow(thrown)
    except BaseException as error:
        _fail(step, error, thrown)
        if isinstance(error, Exception):  # One that is cancelled or closed may not wait.
            await step.link.settle_async()
        raise
    if not isinstance(thrown, GeneratorExit):
        await step.link.settle_async()


def _finish(step: Step, result: object, thrown: BaseException | None) -> None:
    if isinstance(thrown, GeneratorExit):
        step.abandoned()
    else:
        step.returned(result)


def _fail(step: Step, error: BaseException, thrown: BaseException | None) -> None:
    if isinstance(thrown, GeneratorExit) and isinstance(error, Exception):
        step.replied(None, thrown)  # Closing it is what failed.
    step.raised(error)


def _serve(step: Step, served: Served) -> Generator[Any, Any, Any]:
    try:
        while True:
            if delay := served.delay():
                _runtime.sleep(delay)
            if not served.has_items:
                return served.outcome()
            item = served.next_item()
            try:
                sent = yield item
            except BaseException as thrown:
                served.check_reply(None, thrown)
            else:
                served.check_reply(sent, None)
    except Unservable as reason:
        miss = step.miss(reason)
    step.link.settle()
    raise miss


async def _serve_async(step: Step, served: Served) -> AsyncGenerator[Any, Any]:
    try:
        while True:
            if delay := served.delay():
                await _runtime.sleep_async(delay)
            if not served.has_items:
                served.outcome()
                return
            item = served.next_item()
            try:
                sent = yield item
            except BaseException as thrown:
                served.check_reply(None, thrown)
            else:
                served.check_reply(sent, None)
    except Unservable as reason:
        miss = step.miss(reason)
    await step.link.settle_async()
    raise miss


def _start_unseen(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Keeps an inner generator from the event loop, which would close it at the same time as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
