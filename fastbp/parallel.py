"""Threads for kernels that release the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fastbp import machine

if TYPE_CHECKING:
    from concurrent.futures import Executor

Task = TypeVar("Task")
Result = TypeVar("Result")


def default_threads() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS if that is fewer."""
    cores = machine.cores()
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


class Workers:
    """Threads that start on first use and end with the `with` block, so none is there to fork."""

    def __init__(self, count: int | None = 1) -> None:
        self._count = count
        self._pool: Executor | None = None

    @property
    def count(self) -> int:
        self._count = self._count or default_threads()
        return self._count

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The results in the tasks' order."""
        if len(tasks) < 2 or self.count == 1:
            return list(map(function, tasks))
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.count, "fastbp")
        return list(self._pool.map(function, tasks))

    def split(self, length: int, least: int) -> list[slice]:
        """Cut a range into at most one piece per thread, none shorter than `least`."""
        if length < 2 * least:
            return [slice(0, length)]
        pieces = min(self.count, length // max(least, 1))
        return [slice(length * k // pieces, length * (k + 1) // pieces) for k in range(pieces)]

    def apply(self, function: Callable[[Any], object], array: Any, least: int) -> None:
        """Call a function that works in place on the pieces of a contiguous array."""
        if array.size < 2 * least:
            function(array)
        else:
            flat = array.reshape(-1)
            self.map(function, [flat[piece] for piece in self.split(flat.size, least)])

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
