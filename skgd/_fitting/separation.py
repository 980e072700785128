"""Notice data for which the unpenalised loss has no minimum.

That happens where terms can set some rows apart whose loss then falls for ever: the rows of one
class, or under the Poisson loss rows whose counts are all zero.
"""

import numpy as np

from skgd._data import Block
from skgd._objective import Objective
from skgd._schema import Schema
from skgd.solvers.descend import Descent

# A score that moves by this much in a step that leaves the loss as it is, is running away.
RUNNING = 0.1
# The most terms that the warning names ...
MOST_NAMES = 3
# ... each of which runs at least this share as fast as the fastest.
NAMED_SPEED = 0.9


def separation_warning(objective: Objective, descent: Descent, schema: Schema) -> str | None:
    is_unpenalised = objective.design.split(objective.net.ridge)[0][:, 1:] == 0
    # A loss of the error alone has its minimum at the targets, however flat it is on the way.
    if objective.loss.shift_invariant or not (is_unpenalised.any() and objective.smooth):
        return None
    labels_all_rightly = descent.point.accuracy > 1 - 1e-13 and is_unpenalised.all()
    if not (labels_all_rightly or _is_running_away(objective, descent)):
        return None
    cause = "The classes are separable, wholly or in part,"
    if objective.loss.dispersion is None:
        cause = "Some rows, as those of a level with only zeros, are separable from the rest"
    return (
        f"{cause} by terms such as {_fastest_terms(objective, descent, schema)}. So with l2=0 the "
        "best coefficients are infinite, and these are arbitrary. Use l2='auto' or a positive l2."
    )


def _is_running_away(objective: Objective, descent: Descent) -> bool:
    if descent.reason != "precision":
        return False
    design, old, new = objective.design, descent.previous.theta, descent.point.theta

    def count_running(block: Block) -> int:
        moves = design.scores(block.X, new) - design.scores(block.X, old)
        return int(np.count_nonzero(np.abs(moves) > RUNNING))

    return objective.rows.sum(count_running, objective.width) > 0


def _fastest_terms(objective: Objective, descent: Descent, schema: Schema) -> str:
    """Name the terms whose standardised coefficients moved most in the last step."""
    design = objective.design
    moves = design.split(descent.point.theta - descent.previous.theta)[0][:, 1:]
    speeds = np.abs(moves).max(axis=0) * objective.scales
    fastest = np.argsort(-speeds, kind="stable")[:MOST_NAMES]
    names = design.basis.names(schema.names)
    return ", ".join(names[j] for j in fastest if speeds[j] >= NAMED_SPEED * speeds.max())
