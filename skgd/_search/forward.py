"""Grow a model until the data supports nothing more, then drop what has become needless."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skgd._objective import PLAIN_TERMS, SPARSE_MATRIX_LIMIT, Task
from skgd._penalty import WEAK_PRIOR, Penalty
from skgd._search.cycles import grow_cycles, prune_cycles
from skgd._search.draft import Draft
from skgd._search.groups import weak_strength
from skgd._search.loose_fit import loose_fit
from skgd._search.products import grow_products, prune_products
from skgd._search.singles import is_decisive, place_single
from skgd.features.sums import Sum

Change = Callable[[Draft, int], Draft]

# What a part may leave `pending`: how to add to it, and how to prune it in the end. Each takes the
# part's position, and returns the same draft if it has nothing to do.
SEARCHES: dict[str, tuple[Change, Change | None]] = {
    "products": (grow_products, prune_products),
    "frequencies": (place_single, None),
    "cycles": (grow_cycles, prune_cycles),
}
# In data of four times this size, sines and cosines are first looked for in a sample.
SAMPLE_ROWS = 8000


def search(task: Task, basis: Sum, polish: bool = False) -> tuple[Sum, Draft | None]:
    """Return the completed basis, and a loose fit of it if there was anything to search.

    To `polish` is to fit its parameters even if there was not.
    """
    pending = [part.pending for part in basis.parts if part.pending in SEARCHES]
    if not any(pending) and not (polish and len(basis.params)):
        return basis, None
    # Chosen terms stay as the search leaves them, so they must not depend on a sample.
    may_sample = set(pending) <= {"frequencies"}
    task, silent = _for_search(task, basis, may_sample), Sum.of(map(_silenced, basis.parts))
    large = may_sample and task.rows.n_rows > 4 * SAMPLE_ROWS
    draft = (_from_sample(task, silent) if large else None) or _complete(Draft.first(task, silent))
    if polish:
        draft = replace(draft, point=loose_fit(draft.objective, draft.point, gain=1e-9))
    return Sum.of(map(_unsilenced, draft.basis.parts, basis.parts)), draft


def _complete(draft: Draft) -> Draft:
    parts = draft.basis.parts
    todo = [
        (i, *SEARCHES[name]) for name in SEARCHES for i, p in enumerate(parts) if p.pending == name
    ]
    singles = [entry for entry in todo if entry[1] is place_single]  # one call serves all parts
    todo, idle, turn = [entry for entry in todo if entry not in singles[1:]], 0, 0
    while idle < len(todo):  # each find lowers the noise, which may uncover another
        position, grow, _ = todo[turn % len(todo)]
        grown = grow(draft, position)
        idle = idle + 1 if grown is draft else 0
        turn += grown is draft
        draft = grown
    for position, _, prune in todo:
        draft = prune(draft, position) if prune else draft
    return draft


def _from_sample(task: Task, basis: Sum) -> Draft | None:
    """Place the single waves on a sample, and keep them if no frequency at all is a rival."""
    draft = _complete(Draft.first(task.on(task.rows.sample(SAMPLE_ROWS)), basis))
    return draft if is_decisive(replace(draft, task=task)) else None


def _for_search(task: Task, basis: Sum, may_sample: bool) -> Task:
    """A strong penalty leaves signal in the residuals; none leaves some fits without an optimum."""
    few_rows = task.row_count < 2 * basis.n_terms
    wide = task.rows.sparse and basis.n_terms > SPARSE_MATRIX_LIMIT
    own = {group.name: WEAK_PRIOR / task.row_count for group in basis.groups if group.own}
    if task.loss.dispersion is not None:  # many terms would separate the classes
        own |= {g.name: weak_strength(g, task.row_count) for g in basis.groups if not g.own}
    penalty = Penalty(
        0.0 if task.loss.dispersion is None and not (few_rows or wide) else None, strengths=own
    )
    options = replace(task.options, may_sample=may_sample)
    return replace(
        task,
        penalty=penalty,
        options=options,
        needs_rows=False,
        matrix_free=basis.n_terms > PLAIN_TERMS,
    )


def _silenced(part: Any) -> Any:
    """At frequency zero a wave is constant, and takes no part in the fit until it is placed."""
    return part.with_params(part.params * ~part.unplaced) if part.pending == "frequencies" else part


def _unsilenced(part: Any, before: Any) -> Any:
    if before.pending == "cycles":
        return replace(part, axes={})
    if part.pending != "frequencies":
        return part
    return part.with_params(np.where(part.unplaced, before.params, part.params))
