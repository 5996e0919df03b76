"""The results of requests that are under way."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

from troupe import _native
from troupe.records import Partial

Item = TypeVar("Item")
Result = TypeVar("Result")


class Call(NamedTuple):
    """A request that has yet to be made."""

    owner: object
    """It keeps the engine and the graph's stages alive."""
    target: _native.Target
    inputs: Mapping[str, Any] | Sequence[Any]
    outputs: Sequence[str]
    options: Mapping[str, object]


class _AwaitableFuture(concurrent.futures.Future[Result]):
    def __await__(self) -> Generator[Any, None, Result]:
        import asyncio  # It is slow to import, and whoever awaits has it already.

        return asyncio.wrap_future(self).__await__()


class Future(_AwaitableFuture[Result]):
    """A standard future that can also be awaited, and be cancelled while its request is running.

    Its callbacks run on the engine's threads.
    """

    def __init__(self, call: Call, result_of: Callable[[list[Any]], Result]) -> None:
        super().__init__()

        def end(
            outputs: list[Any] | None, error: BaseException | None, _: object = call.owner
        ) -> None:
            if not self.set_running_or_notify_cancel():
                return
            if outputs is None:
                self.set_exception(error)
                return
            try:
                result = result_of(outputs)
            except BaseException as failure:
                self.set_exception(failure)
            else:
                self.set_result(result)

        self._request = call.target.submit(call.inputs, call.outputs, call.options, end)

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        self._request.cancel()
        return True

    def result(self, timeout: float | None = None) -> Result:
        return super().result(self._wait_in_engine(timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return super().exception(self._wait_in_engine(timeout))

    def _wait_in_engine(self, timeout: float | None) -> float | None:
        """A stage that waited on Python's lock would keep its thread from the very request that it
        waits for. Returns the time that is left to wait."""
        if not _native.is_called_by_engine() or self.done():
            return timeout
        self._request.wait(timeout)
        return 0


class Partials(Generic[Item, Result]):
    """A request's partial results, for `for` or `async for`. If the request fails, the loop raises
    its error. While too many are unread the request waits, and dropping this cancels it."""

    def __init__(
        self,
        call: Call,
        item_of: Callable[[Partial], Item],
        result_of: Callable[[list[Any]], Result],
    ) -> None:
        self._reading = _native.Reading(call.target, call.inputs, call.outputs, call.options)
        self._owner = call.owner
        self._item_of = item_of
        self._result_of = result_of
        self._outcome: _native._Outcome | None = None

    def result(self) -> Result:
        """Waits for the end, and drops the partial results that are unread."""
        while self._outcome is None:
            self._next()
        if self._outcome[0] is None:
            raise self._outcome[1]
        return self._result_of(self._outcome[0])

    def cancel(self) -> None:
        self._reading.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        if partial := self._next():
            return self._item_of(partial)
        self.result()
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        ready = _Signal()
        if self._reading.notify_on_next(ready.send):
            try:
                await ready
            except BaseException:
                self.cancel()
                raise
        for item in self:
            return item
        raise StopAsyncIteration

    def _next(self) -> Partial | None:
        partial = self._reading.next()
        if partial is None and self._outcome is None:
            self._outcome = self._reading.outcome()
        return partial


class _Signal(_AwaitableFuture[None]):
    def send(self) -> None:
        if self.set_running_or_notify_cancel():
            self.set_result(None)
