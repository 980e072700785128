"""Notice classes that can be separated, for which the unpenalised loss has no minimum."""

import numpy as np

from skgd._objective.objective import Objective
from skgd.solvers._descend import Descent

SEPARABLE = (
    "The classes are separable, wholly or in part, so with l2=0 the best coefficients are infinite "
    "and these are arbitrary. Use l2='auto' or a positive l2."
)


def is_separable(objective: Objective, descent: Descent) -> bool:
    if not objective.loss.classifies or objective.l2 > 0 or not objective.smooth:
        return False
    if descent.point.accuracy > 1 - 1e-13:
        return True
    if descent.reason != "precision":
        return False
    # The loss has stopped changing. If some scores are still moving fast, they are running away.
    design, old, new = objective.design, descent.previous.theta, descent.point.theta
    n_moving = objective.rows.sum(
        lambda b: np.count_nonzero(np.abs(design.scores(b.X, new) - design.scores(b.X, old)) > 0.1),
        objective.width,
    )
    return bool(n_moving > 0)
