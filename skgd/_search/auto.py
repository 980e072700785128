"""Choose the terms of ``"auto"``: start from slopes and categories, and add what has evidence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from skgd._data import ColumnStats, dot, square_sums
from skgd._objective import Task
from skgd._search.additive import AdditiveModel
from skgd._search.draft import Draft
from skgd._search.evidence import choose, evidence_of, log_bayes_factor, variance_grid
from skgd._search.hidden_cycles import with_cycles
from skgd._search.leave_one_out import relaxed
from skgd._search.pairs import SCREENED, PairScreen
from skgd._search.sides import sides_of
from skgd._search.tabulated import Tabulated
from skgd._search.time import (
    is_timelike,
    with_dates,
    with_jumps,
    with_time,
    without_needless,
)
from skgd._types import Array
from skgd.features.additive import SlopeBasis, curve, knots, level_effects, missing_effects
from skgd.features.auto import Undecided
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.features.trend import slope

# Steps for the strengths after each addition.
LATER_STEPS = 1
# So many columns may get a trend.
MOST_TIMES = 3
# The evidence that a group needs is ``EVIDENCE + SCEPTICISM · log(tried / (taken + 1))``, which
# falls as more are taken, like the levels of Benjamini and Hochberg.
CURVE_EVIDENCE, PAIR_EVIDENCE, SCEPTICISM = 1.0, 1.5, 0.7
# A candidate gets the exact test if the screen gives it this share of the evidence that it needs.
SCREEN_SHARE = 0.3
# Up to so many curves on up to so many rows are also tried together.
JOINT_CURVES, JOINT_ROWS = 4, 300
# The most rounds of pairs.
ROUNDS = 4
# No curve or pair joins a model that has the first number of terms. Pairs get at most the second,
# or less with several outputs: time grows with the square, and the last ones gain least.
MAX_TERMS, PAIR_TERMS = 1000, 400


def choose_terms(whole: Task, task: Task) -> Draft:
    """Return the model of `task`, which has a sample of the rows of the `whole`."""
    stats = whole.stats
    numbers, categories = stats.schema.split(np.arange(stats.schema.n_columns))
    shaped = _filled(stats, numbers)
    timelike = [j for j in shaped if is_timelike(stats, j)][:MOST_TIMES]
    plain = np.setdiff1d(numbers, timelike)
    model = AdditiveModel.of(
        task,
        [
            SlopeBasis.of(stats, plain),
            *(slope(stats, j) for j in timelike),
            *level_effects(stats, categories, "category", takes_missing=True),
            *missing_effects(stats, numbers),
        ],
    )
    for column in timelike:
        model = with_time(model, stats, column)
    factors = [factor for j in shaped if (factor := knots(stats, j))]
    curves = [part for f in factors if f.column not in timelike and (part := curve(stats, f))]
    model = _with_joint_curves(_with_curves(model, curves), curves)
    # Holidays and changing shapes would pass for cycles, so a calendar gets to explain them first.
    calendars = sorted({part.columns[0] for part in model.parts if part.kind == "season"})
    model = with_cycles(model, stats, [j for j in shaped if j not in calendars], timelike)
    for column in timelike:
        model = with_jumps(model, stats, column)
        model = with_dates(model, stats, column) if column in stats.schema.times else model
    model = without_needless(model)
    screen = PairScreen(model, sides_of(model, stats, factors, timelike))
    for _ in range(ROUNDS):
        if (grown := _with_pairs(model, screen)) is model:
            break
        model = _with_curves(grown, curves)
    return _finished(with_cycles(model, stats, calendars, timelike), stats, task.rows is whole.rows)


def _filled(stats: ColumnStats, numbers: Array) -> list[int]:
    """Return the columns that may get more than a slope: of sparse ones, only the fullest."""
    if stats.rows.sparse and len(numbers) > SCREENED:
        entries = np.bincount(stats.representative.whole().X.indices, minlength=len(numbers))
        numbers = np.sort(np.argsort(-entries, kind="stable")[:SCREENED])
    return numbers.tolist()


def _evidence_needed(model: AdditiveModel, least: float, n_tried: int) -> Callable[[int], float]:
    """Return it as a function of the number of groups that this round has taken."""
    n_in = sum(group.kind in ("curve", "pair") for part in model.parts for group in part.groups)
    return lambda taken: least + SCEPTICISM * max(np.log(n_tried / (n_in + taken + 1)), 0)


def _with_curves(model: AdditiveModel, curves: Sequence[Basis]) -> AdditiveModel:
    needed = _evidence_needed(model, CURVE_EVIDENCE, len(curves))
    waiting = [part for part in curves if part not in model.parts]
    if not waiting:
        return model
    g, h, variances = model.gradients, model.curvatures, variance_grid(model)[::-2]
    promise = []
    for part in waiting:
        terms = part.expand(model.rows.X, part.params).terms
        squares = dot(g, terms) ** 2 / model.posterior.dispersion[:, None]
        # The slope has taken most of the first term, so that would only count against the curve.
        factors = log_bayes_factor(squares, square_sums(terms, h), variances)[..., 1:]
        promise.append(round(factors.sum(axis=(1, 2)).max(), 6))
    order = np.argsort(-np.array(promise), kind="stable")
    return _with_best(
        model,
        [waiting[j] for j in order if promise[j] > SCREEN_SHARE * needed(0)],
        needed,
        MAX_TERMS,
    )


def _with_joint_curves(model: AdditiveModel, curves: Sequence[Basis]) -> AdditiveModel:
    """On few rows each curve may hide behind the others' noise, so try a few all at once."""
    waiting, count = (
        [part for part in curves if part not in model.parts],
        model.posterior.objective.count,
    )
    if (
        count > JOINT_ROWS
        or not waiting
        or not 1 < len(curves) <= JOINT_CURVES
        or model.draft.exact
    ):
        return model
    strengths = {part.groups[0].name: 1 / count for part in waiting}
    grown = model.changed(waiting, (), strengths, 4)
    weak = [part for part in waiting if not evidence_of(grown, part) > CURVE_EVIDENCE]
    return model if weak == waiting else grown.changed(dropped=weak, n_steps=2)


def _with_pairs(model: AdditiveModel, screen: PairScreen) -> AdditiveModel:
    needed = _evidence_needed(model, PAIR_EVIDENCE, screen.n_pairs)
    room = PAIR_TERMS / model.draft.freedom**0.6 - sum(
        p.n_terms for p in model.parts if p.kind == "pair"
    )
    if room <= 0:
        return model
    return _with_best(model, screen.best(model, SCREEN_SHARE * needed(0)), needed, room)


def _with_best(
    model: AdditiveModel, candidates: Sequence[Basis], needed: Callable[[int], float], room: float
) -> AdditiveModel:
    if (
        not candidates
        or sum(t.n_terms for t in model.tables if isinstance(t, Tabulated)) > MAX_TERMS
        or model.draft.exact
    ):
        return model
    if not (chosen := choose(model, candidates, needed, room)):
        return model
    return model.with_chosen(chosen, LATER_STEPS, model.vanished)


def _finished(model: AdditiveModel, stats: ColumnStats, all_rows: bool) -> Draft:
    """Drop what has vanished, and hold the slope of each curve to the training range."""
    model = model.without(model.vanished)
    model = AdditiveModel(model.task, relaxed(model.posterior))
    bent = [part.columns[0] for part in model.parts if part.kind == "curve"]
    slopes = SlopeBasis.of(stats, model.parts[0].columns, held=bent)
    parts = (part.released() for part in model.parts[1:])
    chosen = Sum((slopes, *parts, Undecided(np.arange(stats.schema.n_columns))))
    lasting = all_rows and model.task.loss.quadratic and not len(chosen.params)
    return replace(
        model.draft, chosen=chosen, curvature=model.posterior.data.blocks if lasting else None
    )
