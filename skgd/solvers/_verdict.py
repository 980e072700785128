"""Say what went wrong with a descent, if anything did."""

import numpy as np

from skgd.solvers._bounded import movable, newton_move
from skgd.solvers._descend import Descent, Stopping
from skgd.solvers._preconditioned import Preconditioned
from skgd.solvers._problem import rounding
from skgd.solvers._stepper import Stepper

# The last steps that are looked at for a trend, and the fewest that can show one.
RECENT, FEWEST = 50, 10
# A descent that stops making progress may leave this share of the loss, by its reason.
TOLERATED = {"precision": 1e-6, "no_improvement": 0.05}


class DivergenceError(ValueError):
    """The learning rate is too large, so the loss grows instead of falling."""


def judge(descent: Descent, stepper: Stepper, stopping: Stopping) -> str | None:
    """Raise if the descent diverged, and return a warning if it did not converge."""
    losses, reason, problem = descent.history.losses, descent.reason, stepper.problem
    if reason in ("converged", "callback"):
        return None
    recent = np.array(losses[-RECENT:])
    rises = np.diff(recent) > rounding(problem, recent[-1])
    climbing = len(rises) >= FEWEST and rises.all()
    # Rules with a memory may overshoot for a while, and batches wander near the optimum.
    worse = min(recent[-2:]) > 1.01 * max(losses[0], problem.baseline)
    lost = worse and len(rises) > 1 and stopping.tol is not None and reason != "early_stopping"
    if reason == "diverged" or lost or (climbing and recent[-1] > losses[0]):
        raise DivergenceError(
            f"The descent diverged with alpha={stepper.alpha:g}: the loss went from "
            f"{losses[0]:.4g} to {losses[-1]:.4g} in {len(losses) - 1} steps. alpha is the "
            f"learning rate; use alpha={stepper.safe_rate(descent.start):.3g} or alpha='auto'."
        )
    if stopping.tol is None or reason == "early_stopping":
        return None
    if reason in TOLERATED and _share_left(descent, stepper) <= TOLERATED[reason]:
        return None

    remedy = "Raise max_iter."
    if rises.any() and not stepper.automatic:
        cause = "is rising slowly" if climbing else "oscillates"
        remedy = f"Lower alpha to {stepper.safe_rate(descent.point):.3g}, or use alpha='auto'."
    elif reason == "creeping":
        cause = "creeps down without end"
        remedy = "The data hardly settles some parameters. Raise l2, or use a simpler feature map."
    elif reason == "precision":
        cause = "stopped falling short of the optimum"
        remedy = "Check that the feature map is smooth and that its derivatives are right."
    elif abs(recent[-1] - recent[0]) <= 1e-10 * recent[-1]:
        cause, remedy = "no longer changes", "Raise tol, or change alpha."
    else:
        cause = "is still falling"
    if not isinstance(stepper, Preconditioned):
        remedy += " The default solver is not slowed by the units or correlation of the columns."
    return f"The descent did not converge in {len(losses) - 1} steps: the loss {cause}. {remedy}"


def _share_left(descent: Descent, stepper: Stepper) -> float:
    """Return the share of the loss that a Newton step would still remove."""
    problem, point = stepper.problem, descent.point
    region = problem.region(point.theta, point.gradient)
    move = newton_move(problem.curvature(point.theta, movable(region)), region)
    return -region.slope @ move / 2 / (point.value + 1e-6 * problem.baseline)
