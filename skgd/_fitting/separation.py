"""Notice classes that can be separated, for which the unpenalised loss has no minimum."""

import numpy as np

from skgd._data import Block
from skgd._objective import Objective
from skgd.solvers.descend import Descent

SEPARABLE = (
    "The classes are separable, wholly or in part, so with l2=0 the best coefficients are infinite "
    "and these are arbitrary. Use l2='auto' or a positive l2."
)
# A score that moves by this much in a step that leaves the loss as it is, is running away.
RUNNING = 0.1


def is_separable(objective: Objective, descent: Descent) -> bool:
    if objective.net.ridge.any() or not objective.smooth:
        return False
    if descent.point.accuracy > 1 - 1e-13:
        return True
    if descent.reason != "precision":
        return False
    design, old, new = objective.design, descent.previous.theta, descent.point.theta

    def count_running(block: Block) -> int:
        moves = design.scores(block.X, new) - design.scores(block.X, old)
        return int(np.count_nonzero(np.abs(moves) > RUNNING))

    return objective.rows.sum(count_running, objective.width) > 0
