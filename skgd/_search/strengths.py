"""Learn each group's strength from the data.

A penalty is a normal prior on a group's coefficients, whose variance τ² is chosen to maximise the
marginal likelihood. At that maximum ``τ² = ‖β‖² / γ``, where γ is the group's effective degrees of
freedom. Iterating this is MacKay's update, or Fellner and Schall's. It needs the curvature, but no
further pass over the rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skgd._objective import Objective, block_diagonal, core_parts, implicit
from skgd._penalty import WEAK_PRIOR
from skgd._search.groups import LEAST_DISPERSION, Groups
from skgd._types import Array
from skgd.solvers.block_diagonal import BlockDiagonal
from skgd.solvers.line_search import backtrack
from skgd.solvers.problem import Point
from skgd.solvers.quasi_newton import planned

# Updates per Newton step: the fewest, and the most where they cost little beside its curvature.
FEWEST_UPDATES, MOST_UPDATES = 2, 30
# Strengths are settled once no update, and no step in standardised units, is larger than this.
SETTLED = 1e-2
# The data's curvature is taken anew once the loss has changed by this share. The curvature of a
# typical row has then changed by a sixth.
STALE = 0.02
# While a step removes the first share of the loss, or adds the second to the degrees of freedom,
# some group is far from its strength. For that there are up to so many more steps.
FALL, RISE, EXTRA_STEPS = 0.1, 0.1, 10
# With so many rows per term, a penalty is slight.
AMPLE_ROWS = 100
# Each variance is pulled towards the typical one of its kind, by this many degrees of freedom.
PULL = 1.0


class DataCurvature(NamedTuple):
    """The curvature without the penalty, and the parameters and the loss where it was taken."""

    blocks: BlockDiagonal
    theta: Array
    loss: float


@dataclass(frozen=True, eq=False)
class Posterior:
    """An objective with learned strengths, and a point near its optimum."""

    objective: Objective
    point: Point
    #: Of the data alone, and with the penalty.
    data: DataCurvature
    curvature: BlockDiagonal
    groups: Groups
    #: The effective degrees of freedom of each of the `groups`.
    dof: Array
    #: Per output, the variance of a row's gradient per unit of its curvature.
    dispersion: Array
    #: Of the step that led here, in standardised units.
    length: float

    @classmethod
    def after_a_step(
        cls,
        objective: Objective,
        point: Point,
        data: DataCurvature | None = None,
        groups: Groups | None = None,
    ) -> Posterior:
        """Take a Newton step. The curvature of the `data` may be known from a point nearby."""
        groups, data = groups or Groups(objective), _kept_or_new(objective, point, data)
        curvature = data.blocks.plus(np.where(objective.frozen, 0, objective.net.ridge))
        point, length = _newton_step(objective, point, curvature)
        dof = groups.dof(objective, curvature, objective.net.ridge)
        dispersion = _dispersion(objective, point, dof.sum() / objective.design.shape[0])
        return cls(objective, point, data, curvature, groups, dof, dispersion, length)

    @property
    def strengths(self) -> dict[str, float]:
        return self.objective.penalty.strengths

    def under(self, strengths: dict[str, float]) -> Posterior:
        """Take a step under other strengths."""
        objective, point = with_strengths(self.objective, self.point, strengths)
        return self.after_a_step(objective, point, self.data, self.groups)

    def refined(self, n_steps: int) -> Posterior:
        """Update the strengths and take a step, so many times, or more while the fit grows."""
        for done in range(1, 1 + n_steps + EXTRA_STEPS * bool(n_steps)):
            strengths, change = _updated(
                self.objective, self.point, self.data.blocks, self.groups, self.dof, self.dispersion
            )
            before, self = self, self.under(strengths)
            if max(self.length, change) < SETTLED or (
                done >= n_steps and not self._outgrows(before)
            ):
                break
        return self

    def _outgrows(self, before: Posterior) -> bool:
        old, new = (_data_loss(p.objective, p.point) for p in (before, self))
        fallen = old - new > FALL * self.objective.size_of(old)
        return fallen or self.dof.sum() > (1 + RISE) * before.dof.sum()


def from_ample_rows(objective: Objective, point: Point) -> tuple[Objective, Point]:
    """Learn the strengths at an optimum that they hardly move, with the curvature of a sample."""
    groups, design, ridge = Groups(objective), objective.design, objective.net.ridge
    small = objective.on_sample(AMPLE_ROWS * design.shape[1])
    data = block_diagonal(small, point.theta, core_parts(design))
    dof = groups.dof(objective, data.plus(np.where(objective.frozen, 0, ridge)), ridge)
    strengths = _updated(objective, point, data, groups, dof, _dispersion(objective, point, 0))[0]
    return with_strengths(objective, point, strengths)


def _data_loss(objective: Objective, point: Point) -> float:
    return point.value - objective.net.evaluate(point.theta)[0]


def _kept_or_new(objective: Objective, point: Point, kept: DataCurvature | None) -> DataCurvature:
    loss = _data_loss(objective, point)
    if kept and (objective.quadratic or abs(loss - kept.loss) < STALE * objective.size_of(loss)):
        return kept
    blocks = block_diagonal(objective, point.theta, core_parts(objective.design))
    return DataCurvature(blocks, point.theta, loss)


def _updated(
    objective: Objective,
    point: Point,
    data: BlockDiagonal,
    groups: Groups,
    dof: Array,
    dispersion: Array,
) -> tuple[dict[str, float], float]:
    """Return new strengths under the quadratic model at an optimum, and how much they changed."""
    design, count, coupled = objective.design, objective.count, objective.loss.coupled
    known, whole = objective.penalty.strengths, len(data.core) == design.basis.n_terms
    first = strengths = np.array([known.get(name, WEAK_PRIOR / count) for name in groups.names])
    n_updates = int(np.clip(whole * count / design.shape[1] / 30, FEWEST_UPDATES, MOST_UPDATES))
    fixed = objective.net.ridge - design.fill(0, groups.ridge(strengths), 0)
    slope, theta = point.gradient - objective.net.ridge * point.theta, point.theta
    for done in range(n_updates):
        if done:
            ridge = np.where(
                objective.frozen, 0, fixed + design.fill(0, groups.ridge(strengths), 0)
            )
            curvature = data.plus(ridge)
            move = curvature.solve(
                slope + ridge * point.theta, ~objective.frozen & objective.linear
            )
            theta, dof = (
                point.theta - groups.freedom * move,
                groups.dof(objective, curvature, ridge),
            )
        coef = design.split(theta)[0][:, 1:]
        coef = coef - coef.mean(axis=0) if coupled else coef
        sizes = groups.sums((coef**2 / dispersion[:, None]).sum(axis=0) * groups.squares)
        variances = _pooled(sizes, dof, 1 / (count * strengths), groups.kinds)
        variances = variances.clip(*groups.limits(objective, data, dispersion, dof))
        old, strengths = strengths, 1 / (count * variances)
        if _change(old, strengths, dof) < SETTLED / 10:
            break
    learned = dict(zip(groups.names, strengths.tolist(), strict=True))
    return known | learned, _change(first, strengths, dof)


def with_strengths(
    objective: Objective, point: Point, strengths: dict[str, float]
) -> tuple[Objective, Point]:
    """Change the penalty, which needs no pass over the rows."""
    changed = replace(objective, penalty=replace(objective.penalty, strengths=strengths))
    pull = (changed.net.ridge - objective.net.ridge) * point.theta
    return changed, point._replace(
        value=point.value + pull @ point.theta / 2, gradient=point.gradient + pull
    )


def _newton_step(objective: Objective, point: Point, blocks: BlockDiagonal) -> tuple[Point, float]:
    whole = len(blocks.core) == objective.design.basis.n_terms and not objective.loss.coupled
    exact = whole and not (~objective.frozen & ~objective.linear).any()
    curvature = blocks if exact else implicit(objective, point.theta, blocks, objective.net.ridge)
    plan = planned(
        objective, point, objective.region(point.theta, point.gradient), curvature, 0, False
    )
    # In centred terms the length, which sets the first rate, does not depend on a column's zero.
    length = objective.distance(blocks.gather(plan.move, blocks.means), curvature)
    return backtrack(objective, plan._replace(length=length))[0], length


def _dispersion(objective: Objective, point: Point, dof: float) -> Array:
    """Return Pearson's estimate, unless the loss knows the dispersion."""
    if known := objective.loss.dispersion:
        return np.full(objective.design.shape[0], known)
    spare = max(1 - (dof + 1) / objective.count, 1 / objective.count)
    least = (
        LEAST_DISPERSION
        * objective.baseline
        * objective.null.unit**2
        / (objective.null.unit**2).sum()
    )
    return np.maximum(objective.pearson(point.theta) / spare, least)


def _pooled(sizes: Array, dof: Array, variances: Array, kinds: Array) -> Array:
    weights = dof + 1e-9
    typical = np.exp(np.bincount(kinds, weights * np.log(variances)) / np.bincount(kinds, weights))
    pull = PULL * (np.bincount(kinds)[kinds] > 1) + 1e-12
    return (sizes + pull * typical[kinds]) / (dof + pull)


def _change(old: Array, new: Array, dof: Array) -> float:
    """A group that is shrunk to nothing may go on shrinking."""
    return float((np.abs(np.log(new / old)) * np.minimum(dof, 1)).max(initial=0))
