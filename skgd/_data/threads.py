"""Run work on as many threads as the user allows BLAS, and hold BLAS to one meanwhile."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock, current_thread
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

WORKER_NAME = "skgd-worker"


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each `process` has its own."""
    return ThreadPoolExecutor(n_threads, WORKER_NAME)


class _Loan:
    """The BLAS limit is global: the first fit to start takes it, the last to end puts it back."""

    lock = Lock()
    borrowers = 0
    limits: tuple[int, ...] = ()


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Hold BLAS to one thread, so that no sum depends on their number, and yield that number.

    Floating-point warnings are off inside, because callers check what they compute.
    """
    libraries = _blas().lib_controllers
    with _Loan.lock:
        if _Loan.borrowers == 0:
            _Loan.limits = tuple(library.num_threads for library in libraries)
            for library in libraries:
                library.set_num_threads(1)
        _Loan.borrowers += 1
    try:
        with np.errstate(all="ignore"):
            yield min(_Loan.limits, default=1)
    finally:
        with _Loan.lock:
            _Loan.borrowers -= 1
            if _Loan.borrowers == 0:
                for library, limit in zip(libraries, _Loan.limits, strict=True):
                    library.set_num_threads(limit)


def spread(function: Callable[[Any], T], items: Sequence[Any], gather: Callable[..., Any]) -> Any:
    """Return ``gather(map(function, items))``, computing the items in parallel."""
    if len(items) == 1 or current_thread().name.startswith(WORKER_NAME):
        return gather(map(function, items))
    with borrowed_threads() as n_threads:
        run: Callable[..., Iterable[T]] = (
            map if n_threads == 1 else _pool(n_threads, os.getpid()).map
        )
        return gather(run(np.errstate(all="ignore")(function), items))
