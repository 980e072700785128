"""Choose the terms of ``"auto"``: start from slopes and categories, and add what has evidence."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._data import ColumnStats, Distribution, dense, dot
from skgd._objective import Jacobian, Task
from skgd._search.additive import AdditiveModel
from skgd._search.draft import Draft
from skgd._search.evidence import choose, log_bayes_factor, variance_grid
from skgd._search.hidden_cycles import with_cycles
from skgd._search.pairs import LEVEL_TERMS, SCREENED, PairScreen
from skgd._search.strengths import relaxed
from skgd._types import Array
from skgd.features.additive import SlopeBasis, curve, knots, level_effects, missing_effects
from skgd.features.auto import Undecided
from skgd.features.basis import Basis
from skgd.features.factors import Factor, Levels
from skgd.features.sums import Sum

# Newton steps for the first strengths, and after each addition.
FIRST_STEPS, LATER_STEPS = 5, 2
# The evidence that a group needs is ``EVIDENCE + SCEPTICISM · log(tried / (taken + 1))``, which
# falls as more are taken, like the levels of Benjamini and Hochberg.
CURVE_EVIDENCE, PAIR_EVIDENCE, SCEPTICISM = 1.0, 1.5, 0.7
# A candidate gets the exact test if the screen gives it this share of the evidence that it needs.
SCREEN_SHARE = 0.25
# So many rounds of pairs; in each, so many candidates get the exact test and so many may join.
ROUNDS, CANDIDATES, NEWCOMERS = 4, 30, 12
# No curve or pair joins a model that has this many terms of them.
MAX_TERMS = 1000


def choose_terms(whole: Task, task: Task) -> Draft:
    """Return the model of `task`, which has a sample of the rows of the `whole`."""
    stats = whole.stats
    numbers, categories = stats.schema.split(np.arange(stats.schema.n_columns))
    levels = level_effects(stats, categories, "category", takes_missing=True)
    parts: list[Basis] = [SlopeBasis.of(stats, numbers), *levels, *missing_effects(stats, numbers)]
    start = {
        g.name: len(parts) * max(len(g.terms) * g.standardised, 1) / _count(task)
        for p in parts
        for g in p.groups
    }
    model = AdditiveModel.of(task, parts, start, _steps(task, FIRST_STEPS))

    shaped = _filled(stats, numbers)
    curves = [part for j in shaped if (part := curve(stats, j))]
    model = _with_curves(model, curves)
    model = with_cycles(model, stats, shaped, _effects(model))
    factors: dict[int, Factor] = {j: own for j in shaped if (own := knots(stats, j))}
    factors |= {
        part.factors[0].column: _commonest(part.factors[0]) for part in levels if part.n_terms > 1
    }
    screen = PairScreen(model, stats, factors, _effects(model))
    for _ in range(ROUNDS):
        if (grown := _with_pairs(model, screen)) is model:
            break
        model = _with_curves(grown, curves)
    return _finished(model, whole, numbers)


def _count(task: Task) -> float:
    return task.count or task.rows.count


def _steps(task: Task, n_steps: int) -> int:
    """Steps on a quadratic are cheap, and make one update of the strengths each."""
    return 3 * n_steps if task.loss.quadratic else n_steps


def _filled(stats: ColumnStats, numbers: Array) -> list[int]:
    """Return the columns that may get more than a slope: of sparse ones, only the fullest."""
    if stats.rows.sparse and len(numbers) > SCREENED:
        entries = np.bincount(stats.representative.whole().X.indices, minlength=len(numbers))
        numbers = np.sort(np.argsort(-entries, kind="stable")[:SCREENED])
    return numbers.tolist()


def _commonest(levels: Factor) -> Factor:
    assert isinstance(levels, Levels)
    return levels.commonest(Distribution(levels.values, dense(levels.table[[-1]])[0]), LEVEL_TERMS)


def _n_shaped(model: AdditiveModel) -> int:
    return sum(group.kind in ("curve", "pair") for part in model.parts for group in part.groups)


def _with_curves(model: AdditiveModel, curves: list) -> AdditiveModel:
    n_in = _n_shaped(model)

    def needed(taken: int) -> float:
        return CURVE_EVIDENCE + SCEPTICISM * max(np.log(len(curves) / (n_in + taken + 1)), 0)

    waiting = [part for part in curves if part not in model.parts]
    if not waiting:
        return model
    posterior, objective = model.posterior, model.posterior.objective
    block = objective.rows.sample(objective.n_rows).whole()
    jacobian = Jacobian(objective.design, objective.loss, posterior.point.theta, block)
    per_row, variances = objective.count / objective.weight, variance_grid(model)[::-2]
    g, h = (
        jacobian.gradients() * per_row / np.sqrt(posterior.dispersion[:, None]),
        jacobian.own_curvature() * per_row,
    )
    promise = []
    for part in waiting:
        terms = part.expand(block.X, part.params).terms
        # The slope has taken most of the first term, so that would only count against the curve.
        factors = log_bayes_factor(dot(g, terms) ** 2, terms.square_sums(h), variances)
        promise.append(round(factors[..., 1:].sum(axis=(1, 2)).max(), 6))
    order = np.argsort(-np.array(promise), kind="stable")[:CANDIDATES]
    return _with_best(
        model,
        [waiting[j] for j in order if promise[j] > SCREEN_SHARE * needed(0)],
        needed,
        CANDIDATES,
    )


def _with_pairs(model: AdditiveModel, screen: PairScreen) -> AdditiveModel:
    n_in = _n_shaped(model)

    def needed(taken: int) -> float:
        return PAIR_EVIDENCE + SCEPTICISM * max(np.log(screen.n_pairs / (n_in + taken + 1)), 0)

    return _with_best(
        model, screen.best(model, SCREEN_SHARE * needed(0), CANDIDATES), needed, NEWCOMERS
    )


def _with_best(model: AdditiveModel, candidates: list, needed, most: int) -> AdditiveModel:
    if not candidates or model.tabulated.n_terms > MAX_TERMS or model.draft.exact:
        return model
    if not (chosen := choose(model, candidates, needed, most)):
        return model
    strengths = {part.groups[0].name: strength for part, strength in chosen.items()}
    kept = [part for part in model.parts if part not in model.vanished() or part is model.parts[0]]
    return model.changed([*kept, *chosen], strengths, _steps(model.task, LATER_STEPS))


def _effects(model: AdditiveModel) -> dict[int, Array]:
    """Return what the terms that read one column alone add to the scores of the model's rows."""
    X, effects = model.rows.X, {}
    for part, coef in model.coefficients.items():
        if isinstance(part, SlopeBasis):
            used = np.argsort(
                -np.abs(coef).sum(axis=0) * model.posterior.objective.scales[: part.n_terms],
                kind="stable",
            )
            terms = part.expand(X, part.params).terms
            for j in used[: SCREENED if model.rows.sparse else None]:
                x = dense(terms[:, [j]]).T
                effects[int(part.columns[j])] = coef[:, [j]] * (x - x.mean())
        elif len(part.columns) == 1 and not len(part.params):
            own = dot(coef, part.expand(X, part.params).terms, transposed=True)
            effects[int(part.columns[0])] = effects.get(int(part.columns[0]), 0) + own
    return effects


def _finished(model: AdditiveModel, whole: Task, numbers: Array) -> Draft:
    """Drop what has vanished, and hold the slope of each curve to the training range."""
    model = model.changed(
        [p for p in model.parts if p not in model.vanished() or p is model.parts[0]],
        {},
        _steps(model.task, 1),
    )
    model = replace(model, posterior=relaxed(model.posterior))
    bent = [
        part.columns[0] for part in model.parts if part.groups and part.groups[0].kind == "curve"
    ]
    parts = SlopeBasis.of(whole.stats, numbers, held=bent), *model.parts[1:]
    basis = Sum((*parts, Undecided(np.arange(whole.stats.schema.n_columns))))
    return replace(model.draft, chosen=basis)
