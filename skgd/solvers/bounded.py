"""The Newton move inside a box. It serves both the zeros of L1 and the bounds on frequencies."""

import numpy as np

from skgd._types import Array
from skgd.solvers.curvature import Curvature
from skgd.solvers.problem import Region

# Shares of the way to the unbounded solution at which its projection onto the box is tried.
TRIALS = (1.0, 0.5, 0.2, 0.05)
# Without a matrix each round costs many passes over the data, so the next step takes over.
IMPLICIT_ROUNDS = 2


def movable(region: Region) -> Array:
    """Mark the parameters that are not pressed against a bound."""
    slope, lower, upper, unbounded = region
    if unbounded:
        return lower < upper
    return ((lower < 0) | (slope < 0)) & ((upper > 0) | (slope > 0)) & (lower < upper)


def newton_move(curvature: Curvature, region: Region) -> Array:
    """Return a move that lowers ``slope·move + move·P·move / 2`` and stays in the region.

    Each round solves for the free parameters, goes as far that way as is worthwhile, and pins
    those that have met a bound.
    """
    slope, lower, upper, _ = region
    if region.unbounded:
        return -curvature.solve(slope, lower < upper)
    free = movable(region)
    move = np.zeros(len(slope))
    pull = slope  # the model's gradient at `move`
    rounds = 0
    while True:
        way = -curvature.solve(pull, free)
        target = move + way
        if not ((target < lower) | (target > upper)).any():
            return target
        bound = np.where(way < 0, lower, upper)
        room = np.where(way == 0, np.inf, (bound - move) / way)
        first = room.min()
        best = np.inf
        for share in (*(share for share in TRIALS if share > first), first):
            trial = np.where(room <= share, bound, move + share * way)
            trial_pull = slope + curvature.dot(trial)
            if not (value := trial @ (slope + trial_pull)) < best:
                if best < move @ (slope + pull):
                    break
                continue
            best, chosen = value, (trial, trial_pull, share)
        if best == np.inf:
            return move
        move, pull, share = chosen
        free &= room > share
        rounds += 1
        if rounds >= IMPLICIT_ROUNDS and curvature.implicit and share > first:
            return move
