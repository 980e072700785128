"""Say what went wrong with a descent, if anything did."""

from dataclasses import replace
from typing import Any

import numpy as np

from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.descend import Descent, Stopping, descend
from skgd.solvers.problem import grown_loss, rounding

# The last steps that are looked at for a trend, and the fewest that can show one.
RECENT, FEWEST = 50, 10
# A descent that stops making progress may leave this share of the loss, by its reason.
TOLERATED = {"precision": 1e-6, "no_improvement": 0.05}
# Rules with a memory may overshoot the start for a while, but do not end this share above it.
OVERSHOOT = 0.01
# No run ends at this many times its first loss, however short it is, unless its rate is too large.
FAR_WORSE = 1000


class DivergenceError(ValueError):
    """The learning rate is too large, so the loss grows instead of falling.

    Attributes
    ----------
    estimator : estimator or None
        If `fit` raised it, a copy that holds the run up to the failure, for the pictures.
    """

    estimator: Any = None


def judge(descent: Descent, stopping: Stopping) -> str | None:
    """Raise if the descent diverged, and return a warning if it did not converge."""
    losses, reason, problem = descent.trace.losses, descent.reason, descent.problem
    if reason in ("converged", "callback"):
        return None
    recent, solver = np.array(losses[-RECENT:]), descent.solver
    rises = np.diff(recent) > rounding(problem, recent[-1])
    climbing = len(rises) >= FEWEST and rises.all()
    should_converge = stopping.tol is not None and reason != "early_stopping" and len(rises) > 1
    ends_worse = min(recent[-2:]) > grown_loss(problem, losses[0], 1 + OVERSHOOT)
    # This needs no trend, so it also catches a run of one step, or of one step per call.
    ends_far_worse = losses[-1] > grown_loss(problem, descent.first_loss, FAR_WORSE)
    if (
        reason == "diverged"
        or (should_converge and ends_worse)
        or (losses[-1] > losses[0] and (climbing or ends_far_worse))
    ):
        raise DivergenceError(
            f"The descent diverged with alpha={descent.state.rate:g}: the loss went from "
            f"{min(losses[0], descent.first_loss):.4g} to {losses[-1]:.4g} by step "
            f"{descent.state.n_steps}. alpha is the learning rate; use "
            f"alpha={_working_rate(descent):.3g} or alpha='auto'."
        )
    if stopping.tol is None or reason == "early_stopping":
        return None
    if reason in TOLERATED and _share_left(descent) <= TOLERATED[reason]:
        return None

    cause, remedy = "is still falling", "Raise max_iter."
    if rises.any() and not solver.automatic:
        cause = "is rising slowly" if climbing else "oscillates"
        remedy = f"Lower alpha to {_working_rate(descent):.3g}, or use alpha='auto'."
    elif reason == "creeping":
        cause = "creeps down without end"
        remedy = "The data hardly settles some parameters. Raise l2, or use a simpler feature map."
    elif reason == "precision":
        cause = "stopped falling short of the optimum"
        remedy = "Check that the feature map and the loss are smooth, with the right derivatives."
    elif abs(recent[-1] - recent[0]) <= 1e-10 * problem.size_of(recent[-1]):
        cause, remedy = "no longer changes", "Raise tol, or change alpha."
    if solver.in_user_units:
        remedy += " The default solver is not slowed by the units or correlation of the columns."
    return f"The descent did not converge in {len(losses) - 1} steps: the loss {cause}. {remedy}"


def _working_rate(descent: Descent) -> float:
    """Return a rate that is safe at the start, and for as long as an automatic descent keeps it.

    The curvature at one point is not enough: that of most losses changes on the way.
    """
    problem, start = descent.problem, descent.start
    automatic = replace(descent.solver, alpha="auto")
    kept = descend(problem, automatic, start, Stopping(FEWEST, None)).state.rate
    return min(automatic.safe_rate(problem, start), kept, descent.state.rate / 2)


def _share_left(descent: Descent) -> float:
    """Return the share of the loss that a Newton step would still remove."""
    problem, point = descent.problem, descent.point
    region = problem.region(point.theta, point.gradient)
    move = newton_move(problem.curvature(point.theta, movable(region)), region)
    return -region.slope @ move / 2 / (problem.size_of(point.value) + 1e-6 * problem.baseline)
