"""The fitted function as text."""

import numpy as np

from skgd._data import FAR
from skgd._model.model import Model
from skgd._types import Array
from skgd.features.text import Line, number, plus, quoted

LINE_WIDTH = 88


def write_formula(model: Model, digits: int) -> str:
    design, names = model.design, model.schema.names
    # A large offset needs more digits, because what matters is the small rest.
    deviations = np.sqrt(model.moments.variance)
    leverage = np.abs(model.moments.far_mean) / np.where(deviations > 0, deviations, np.inf) / FAR
    equations = []
    weights = design.split(model.theta)[0]
    for output, origin, own in zip(model.outputs.names, design.origin, weights, strict=True):
        lines = _centred_lines(model, own[1:], leverage, digits)
        constant = origin + own[0] + sum(line.coefficient or 0 for line in lines if not line.text)
        head = f"{output} = {number(constant, digits, leverage[len(own) - 1 :].max(initial=1))}"
        terms = [
            (
                plus(
                    "",
                    line.text
                    if line.coefficient is None
                    else f"{number(line.coefficient, digits)}*{line.text}",
                ),
                line.note,
            )
            for line in lines
            if line.text and line.coefficient != 0
        ]
        equation = head + "".join(term for term, _ in terms)
        if len(equation) > LINE_WIDTH or any(note for _, note in terms):
            rows = (f"   {term}  # {note}" if note else f"   {term}" for term, note in terms)
            equation = "\n".join([head, *rows])
        equations.append(equation)
    notes = [f"# {quoted(names[j])} is in days since 1970-01-01 UTC" for j in model.schema.times]
    return "\n".join(equations + notes)


def _centred_lines(model: Model, coef: Array, leverage: Array, digits: int) -> list[Line]:
    """A term that is far from zero reads best, and most exactly, around its mean."""
    lines, shift = model.basis.write(coef, model.schema.names, digits), model.design.shift.copy()
    for i, line in enumerate(lines):
        if line.term is not None and shift[line.term]:
            mean = number(-shift[line.term], digits + 1, leverage[line.term])
            lines[i], shift[line.term] = line._replace(text=f"({plus(line.text, mean)})"), 0
    return [*lines, Line(-float(coef @ shift), "")]
