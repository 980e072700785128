"""How much stronger the noise is near each cycle than white noise would be."""

import numpy as np

from skgd._objective import Objective, Task
from skgd._search.draft import Draft
from skgd._search.spectrum import spectra
from skgd._types import Array
from skgd.features.shapes import Shape
from skgd.solvers.problem import Point

# Noise is coloured if the log of its mean power is this far above the mean of the logs, beyond what
# white noise gives, and so many standard errors.
LEAST_COLOUR, STANDARD_ERRORS = 0.1, 4
# The noise near a cycle is measured on so many cycles per span on either side, skipping the next.
NEIGHBOURS = np.array([*range(-11, -1), *range(2, 12)])


def noise_colours(task: Task, objective: Objective, point: Point, shapes: list[Shape]) -> Array:
    """Return a factor on the variance of each of the map's parameters."""
    factors = np.ones(len(objective.design.basis.params))
    learned = [shape for shape in shapes if shape.param is not None]
    axes = {shape.column: task.stats.axis(shape.column) for shape in learned}
    axes = {column: axis for column, axis in axes.items() if axis.searchable}
    for spectrum in spectra(Draft(task, objective, point), axes, fineness=1):
        power = spectrum.power[1:].astype(np.float64) + 1e-30
        colour = np.log(power.mean()) - np.log(power).mean() - np.euler_gamma
        if colour > max(LEAST_COLOUR, STANDARD_ERRORS * 0.8 / np.sqrt(len(power))):
            for shape in (shape for shape in learned if shape.column == spectrum.column):
                near = round(spectrum.axis.span / shape.period / spectrum.step) - 1 + NEIGHBOURS
                near = near[(near >= 0) & (near < len(power))]
                factors[shape.param] = max(power[near].mean() / power.mean(), 1) if len(near) else 1
    return factors
