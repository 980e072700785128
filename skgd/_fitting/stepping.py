"""Set up the stepper, and carry its state from one call to the next."""

from typing import Any

from skgd._objective.objective import Objective
from skgd.solvers import Rule
from skgd.solvers._preconditioned import Preconditioned
from skgd.solvers._problem import Point
from skgd.solvers._stepper import Pace, Stepper
from skgd.solvers._textbook import Textbook

# In a stream, a textbook rule's automatic rate falls as the root of the steps, after about so many.
STEADY_STEPS = 10


def make_stepper(
    objective: Objective,
    start: Point,
    rule: Rule | None,
    pace: Pace,
    saved: dict[str, Any] | None,
    stream: bool,
) -> Stepper:
    n_steps = saved["n_steps"] if saved else 0
    if rule is None:
        return Preconditioned(objective, pace, n_steps)
    stepper = Textbook(objective, pace, rule, n_steps)
    stepper.state = stepper.restart(start)
    if saved and saved["rule"] == type(rule).__qualname__:
        stepper.state = saved["state"]
        if saved["automatic"] and saved["loss"] == start.value:  # the very same descent goes on
            stepper.alpha = saved["alpha"]
            return stepper
    if stepper.automatic:
        stepper.alpha = stepper.safe_rate(start) / (1 + stream * n_steps / STEADY_STEPS) ** 0.5
    return stepper


def save_stepper(stepper: Stepper, point: Point) -> dict[str, Any]:
    return {
        "rule": type(stepper.rule).__qualname__ if isinstance(stepper, Textbook) else None,
        "state": stepper.state,
        "n_steps": stepper.n_steps,
        "automatic": stepper.automatic,
        "alpha": float(stepper.alpha),
        "seed": stepper.pace.seed,
        "loss": float(point.value),
    }
