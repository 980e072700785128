"""The fitted function as text."""

from collections.abc import Iterator

import numpy as np

from skgd._data.moments import FAR, Moments
from skgd._objective.design import Design
from skgd._types import Array
from skgd.features import Joined
from skgd.features._text import Written, number, plus
from skgd.features.waves import Waves

LINE_WIDTH = 88


def write_formula(
    design: Design,
    theta: Array,
    moments: Moments,
    outputs: list[str],
    names: list[str],
    digits: int,
) -> str:
    # A large offset needs more digits, because what matters is the small rest.
    deviations = np.sqrt(moments.variance)
    leverage = np.abs(moments.far_mean) / np.where(deviations > 0, deviations, np.inf) / FAR
    equations = []
    for output, origin, weights in zip(outputs, design.origin, design.split(theta)[0], strict=True):
        lines = list(_lines(design, weights[1:], leverage, names, digits))
        constant = origin + weights[0] + sum(line.coefficient for line in lines if not line.text)
        head = (
            f"{output} = {number(constant, digits, leverage[len(design.shift) :].max(initial=1))}"
        )
        terms = [
            (plus("", f"{number(coefficient, digits)}*{text}"), note)
            for coefficient, text, note in lines
            if text and coefficient != 0
        ]
        equation = head + "".join(term for term, _ in terms)
        if len(equation) > LINE_WIDTH or any(note for _, note in terms):
            rows = (f"   {term}  # {note}" if note else f"   {term}" for term, note in terms)
            equation = "\n".join([head, *rows])
        equations.append(equation)
    return "\n".join(equations)


def _lines(
    design: Design, coef: Array, leverage: Array, names: list[str], digits: int
) -> Iterator[Written]:
    for part, terms, _ in Joined(design.feature_map._leaves())._layout():
        lines, shift = part._write(coef[terms], names, digits), design.shift[terms]
        if isinstance(part, Waves):
            lines.append(Written(-float(coef[terms] @ shift), ""))
        else:  # a term that is far from zero reads best, and most exactly, around its mean
            for j in np.flatnonzero(shift):
                centred = plus(lines[j].text, number(-shift[j], digits + 1, leverage[terms][j]))
                lines[j] = lines[j]._replace(text=f"({centred})")
        yield from lines
