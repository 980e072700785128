"""Time skgd beside its peers, each at the better of one and two threads."""

import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

# Calls are repeated for about this many seconds per thread count, and the best time counts.
BUDGET = 0.4
# Objectives within this share of the best count as equal.
EQUAL = 1e-6


def best_time(call):
    """Return the least time that `call` takes, and its result."""
    times = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            spent, n_calls = 0.0, 0
            while spent < BUDGET or (n_calls < 2 and spent < 2 * BUDGET):
                start = time.perf_counter()
                result = call()
                times.append(time.perf_counter() - start)
                spent, n_calls = spent + times[-1], n_calls + 1
        time.sleep(0.1)  # BLAS threads spin for a while after their last job
    return min(times), result


def heading(title):
    print(
        f"\n## {title}\n\n| Case | skgd | Fastest peer | Its time | Ratio | Note |\n|{'---|' * 6}"
    )


def show(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def race(case, ours, peers, objective=None, note=""):
    """Print one row. `peers` maps a name to a call, or to calls from loose to strict.

    With an `objective`, a peer counts at its first setting that is as good as skgd. If none is,
    the fastest counts anyway, and the note says how far behind it ends.
    """
    our_time, result = best_time(ours)
    goal = objective(result) if objective else 1.0
    entries, least = [], np.inf
    for name, calls in peers.items():
        for call in calls if isinstance(calls, list) else [calls]:
            seconds, result = best_time(call)
            value = objective(result) if objective else 1.0
            least = min(least, value)
            if equal := value <= goal * (1 + EQUAL):
                break
        entries.append((not equal, seconds, name, value))
    behind, seconds, name, value = min(entries)
    notes = [note() if callable(note) else note] if note else []
    if objective:
        notes.append(f"loss {goal:.7g}" + (f", peer {value:.7g}" if behind else ""))
    if goal > least * (1 + EQUAL):
        notes.append(f"NOT EQUAL: a peer reached {least:.7g}")
    cells = (
        case,
        show(our_time),
        name,
        show(seconds),
        f"{seconds / our_time:.2f}x",
        "; ".join(notes),
    )
    print("|", " | ".join(cells), "|", flush=True)
