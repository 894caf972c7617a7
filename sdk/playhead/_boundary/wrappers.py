"""The wrappers that stand in a boundary's place: one each for a function, a coroutine and the two kinds of generator.

Each asks `new_step` for the call's step, and then serves the step or runs the body inside it. A generator's step begins
when its body would: at the first item that is asked for. Closing it is handled as a GeneratorExit that is thrown in.
The body is inside the step only while it runs, never while its consumer does.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from playhead import _runtime
from playhead._boundary.served import Served
from playhead._boundary.step import Step
from playhead._client.link import Link, current_link

NewStep = Callable[[Link, tuple[Any, ...], dict[str, Any]], Step | None]
"""Makes the step of a call from its arguments. It returns None if the function is simply to be called."""


def around_function(function: Callable[..., Any], new_step: NewStep) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        step = new_step(link, arguments, options) if (link := current_link()) else None
        if step is None:
            return function(*arguments, **options)
        if served := step.begin():
            if delay := served.delay():
                _runtime.sleep(delay)
            return served.result()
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


def around_coroutine(function: Callable[..., Any], new_step: NewStep) -> Callable[..., Any]:
    async def call(*arguments: Any, **options: Any) -> Any:
        step = new_step(link, arguments, options) if (link := current_link()) else None
        if step is None:
            return await function(*arguments, **options)
        if served := await step.begin_async():
            if delay := served.delay():
                await _runtime.sleep_async(delay)
            return served.result()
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


def around_generator(function: Callable[..., Any], new_step: NewStep) -> Callable[..., Any]:
    def generate(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
        step = new_step(link, arguments, options) if (link := current_link()) else None
        if step is None:
            return (yield from function(*arguments, **options))
        if served := step.begin():
            return (yield from _serve(served))
        return (yield from _watch(step, lambda: function(*arguments, **options)))

    return generate


def around_async_generator(function: Callable[..., Any], new_step: NewStep) -> Callable[..., Any]:
    async def generate(*arguments: Any, **options: Any) -> AsyncGenerator[Any, Any]:
        step = new_step(link, arguments, options) if (link := current_link()) else None
        if step is None:
            source = function(*arguments, **options)
        elif served := await step.begin_async():
            source = _serve_async(served)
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
                step.returned(stop.value)
                return stop.value
            step.yielded(item)
            try:
                sent, thrown = (yield item), None
            except BaseException as error:
                sent, thrown = None, error
            step.replied(sent, thrown)
    except BaseException as error:
        step.raised(error)
        raise
    finally:
        step.link.settle()


async def _watch_async(step: Step, start: Callable[[], AsyncGenerator[Any, Any]]) -> AsyncGenerator[Any, Any]:
    step.expect_items()
    try:
        body = start()
        resumed = _start_unseen(body)
        while True:
            try:
                with step:
                    item = await step.awaited(resumed, body)
            except StopAsyncIteration:
                step.returned(None)
                break
            step.yielded(item)
            try:
                sent, thrown = (yield item), None
            except BaseException as error:
                sent, thrown = None, error
            step.replied(sent, thrown)
            resumed = body.asend(sent) if thrown is None else body.athrow(thrown)
    except BaseException as error:
        step.raised(error)
        if isinstance(error, Exception):  # One that is cancelled or closed may not wait.
            await step.link.settle_async()
        raise
    if not step.is_closing:
        await step.link.settle_async()


def _serve(served: Served) -> Generator[Any, Any, Any]:
    while True:
        if delay := served.delay():
            _runtime.sleep(delay)
        if not served.has_items:
            return served.outcome()
        item = served.next_item()
        try:
            sent, thrown = (yield item), None
        except BaseException as error:
            sent, thrown = None, error
        served.check_reply(sent, thrown)


async def _serve_async(served: Served) -> AsyncGenerator[Any, Any]:
    while True:
        if delay := served.delay():
            await _runtime.sleep_async(delay)
        if not served.has_items:
            served.outcome()
            return
        item = served.next_item()
        try:
            sent, thrown = (yield item), None
        except BaseException as error:
            sent, thrown = None, error
        served.check_reply(sent, thrown)


def _start_unseen(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Keeps an inner generator from the event loop, which would close it at the same time as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
