"""Run work on as many threads as the user allows BLAS, and hold BLAS to one meanwhile."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Lock, current_thread, local
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

T = TypeVar("T")

WORKER_NAME = "skgd-worker"


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each `process` has its own."""
    return ThreadPoolExecutor(n_threads, WORKER_NAME)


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
        self.borrowers += 1

    def give_back(self) -> None:
        self.borrowers -= 1
        if self.borrowers == 0:
            self._set(self.limit)

    def _set(self, limit: int) -> None:
        # threadpoolctl lets only one thread set OpenBLAS's limit, but a loan may end in another.
        OpenBLASController.clear_controlling_thread(force=True)
        self.library.set_num_threads(limit)
        OpenBLASController.clear_controlling_thread()


_lock = Lock()
_this_thread = local()


@cache
def _shared_loans() -> list[_Loan]:
    return list(map(_Loan, ThreadpoolController().select(user_api="blas").lib_controllers))


def _loans() -> list[_Loan]:
    """MKL and OpenMP builds have a limit per thread; the others have one for the process."""
    if not hasattr(_this_thread, "loans"):
        _this_thread.loans = [
            _Loan(loan.library) if _per_thread(loan.library) else loan for loan in _shared_loans()
        ]
    return _this_thread.loans


def _per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Hold BLAS to one thread, so that no sum depends on their number, and yield that number.

    Floating-point warnings are off inside, because callers check what they compute.
    """
    with _lock:
        loans = _loans()
        for loan in loans:
            loan.take()
    try:
        with np.errstate(all="ignore"):
            yield min((loan.limit for loan in loans), default=os.cpu_count() or 1)
    finally:
        with _lock:
            for loan in loans:
                loan.give_back()


def spread(function: Callable[[Any], T], items: Sequence[Any], gather: Callable[..., Any]) -> Any:
    """Return ``gather(map(function, items))``, computing the items in parallel."""
    if len(items) == 1 or current_thread().name.startswith(WORKER_NAME):
        return gather(map(function, items))
    with borrowed_threads() as n_threads:
        if n_threads == 1:
            return gather(map(function, items))
        return gather(_pool(n_threads, os.getpid()).map(borrowed_threads()(function), items))
