"""Run work on as many threads as the user allows BLAS, and hold BLAS to one meanwhile."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from threading import Lock, local
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_lock = Lock()
_this_thread = local()


@dataclass
class _Loan:
    """A BLAS limit. The first fit to start takes it, and the last to end puts it back."""

    library: Any
    limit: int = 1
    borrowers: int = 0

    def take(self) -> None:
        if self.borrowers == 0:
            self.limit = self.library.num_threads
            self._set(1)
            # If another thread controls the limit, BLAS keeps its threads and lends none.
            self.limit //= self.library.num_threads
        self.borrowers += 1

    def give_back(self) -> None:
        self.borrowers -= 1
        if self.borrowers == 0:
            self._set(self.limit)

    def _set(self, limit: int) -> None:
        # The thread that sets OpenBLAS's limit controls it until a threadpoolctl block ends, but a
        # loan may end in another thread. So the limit is set in a block that limits nothing.
        if self.limit > 1:
            with _libraries("none").limit():
                self.library.set_num_threads(limit)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _libraries(api: str) -> ThreadpoolController:
    return _controller().select(user_api=api)


@cache
def _shared_loans() -> list[_Loan]:
    return list(map(_Loan, _libraries("blas").lib_controllers))


def _loans() -> list[_Loan]:
    """MKL and OpenMP builds have a limit per thread; the others have one for the process."""
    if not hasattr(_this_thread, "loans"):
        _this_thread.loans = [
            _Loan(loan.library) if _per_thread(loan.library) else loan for loan in _shared_loans()
        ]
        _this_thread.depth = 0
    return _this_thread.loans


def _per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


@contextmanager
def borrowed_threads() -> Iterator[None]:
    """Hold BLAS to one thread, so that no sum depends on their number, and let `spread` use them.

    Floating-point warnings are off inside, because callers check what they compute.
    """
    with _lock:
        loans = _loans()
        for loan in loans:
            loan.take()
        _this_thread.depth += 1
    outer = getattr(_this_thread, "n_threads", 0)
    _this_thread.n_threads = outer or min([loan.limit for loan in loans] or [os.cpu_count() or 1])
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _this_thread.n_threads = outer
        with _lock:
            _this_thread.depth -= 1
            for loan in loans:
                loan.give_back()


def _after_fork() -> None:
    """Only the forking thread lives on in a child, so end the other threads' loans."""
    _lock.release()
    _pool.cache_clear()
    for loan in _shared_loans() if _shared_loans.cache_info().currsize else ():
        while loan.borrowers > getattr(_this_thread, "depth", 0):
            loan.give_back()


if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, "skgd-helper", _become_helper)


def _become_helper() -> None:
    """A helper works only inside a loan, so it keeps that state for good."""
    np.seterr(all="ignore")
    _this_thread.n_threads = 1
    for loan in _loans():
        if _per_thread(loan.library):
            loan.take()


def spread(function: Callable[[Any], T], items: Sequence[Any], most: int) -> list[T]:
    """Return ``list(map(function, items))``, with up to `most` threads taking turns."""
    n_threads = getattr(_this_thread, "n_threads", 0)
    if n_threads == 1 or len(items) == 1:
        return list(map(function, items))
    if n_threads == 0:
        with borrowed_threads():
            return spread(function, items, most)
    waiting, results = deque(enumerate(items)), {}

    def work() -> None:
        try:
            for position, item in _taken(waiting):
                results[position] = function(item)
        finally:
            waiting.clear()  # after an error the others need not go on

    helpers = []
    try:
        for _ in range(min(n_threads, len(items), most) - 1):
            helpers.append(_pool(n_threads - 1).submit(work))
    except RuntimeError:  # Python is shutting down, or no thread can start
        _pool(n_threads - 1).shutdown(cancel_futures=True)  # nothing may begin unwatched
        _pool.cache_clear()
    try:
        work()
    finally:  # wait for them all; one that has not begun is busy with another fit
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[position] for position in range(len(items))]


def _taken(waiting: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()
