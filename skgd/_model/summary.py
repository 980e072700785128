"""What a model has found, and how sure it is, as tables."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr

from skgd._data import Census
from skgd._model.errors import critical_value, standard_errors
from skgd._model.model import Model
from skgd._types import Array

Table = dict[str, Any]

# What fits on a screen: the rows of each table, and the characters of a name.
MOST_TERMS, MOST_GROUPS, MOST_CYCLES, NAME_WIDTH = 30, 18, 5, 44
MOST_PARAMS = 10
DIGITS = {"period": 7, "p_value": 2, "dof": 3}
COVERAGE = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """It prints as text, and shows as tables in a notebook.

    Each table is a dict of equal-length columns, so ``pandas.DataFrame`` takes it.

    Attributes
    ----------
    terms : dict
        ``term, coef, std_error, lower, upper, p_value``, with the intercept first. The interval is
        of 95%. All but `coef` are NaN where the data does not determine a coefficient.
    groups : dict
        ``group, dof, importance``, the most important first. `dof` is the effective degrees of
        freedom, and `importance` the deviation of what the group adds to the score.
    cycles : dict
        ``column, period, period_error, harmonics, swing, peak``, as in ``cycles_``.
    notes : list of str
        What the errors rest on.
    params : dict
        ``param, value, std_error`` of the map's parameters, as in ``map_params_``. The error is
        NaN for the frequency of a wave that was not found, and wherever the data does not
        determine the value.
    """

    terms: Table
    groups: Table
    cycles: Table
    notes: list[str]
    params: Table

    @classmethod
    def of(cls, model: Model, converged: bool) -> Summary:
        fields = "column", "period", "period_error", "harmonics", "swing", "peak"
        cycles = {name: [getattr(cycle, name) for cycle in model.cycles] for name in fields}
        term_errors, param_errors = np.split(standard_errors(model), [model.design.n_weights])
        terms = _terms(model, term_errors)
        params = _params(model, param_errors)
        return cls(terms, _groups(model), cycles, _notes(model, terms, params, converged), params)

    def __repr__(self) -> str:
        blocks = []
        for title, rows in self._shown():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = (
                "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
                for row in rows
            )
            blocks.append("\n".join([title, *lines]))
        return "\n\n".join([*blocks, "\n".join(textwrap.fill(note, 100) for note in self.notes)])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        tables = []
        for title, (head, *rows) in self._shown():
            body = row(head, "th") + "".join(row(cells, "td") for cells in rows)
            tables.append(f"<table><caption>{title}</caption>{body}</table>")
        notes = (f"<p>{escape(note)}</p>" for note in self.notes)
        # These classes keep a notebook from reading names with dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join([*tables, *notes])}</div>'

    def _shown(self) -> list[tuple[str, list[list[str]]]]:
        """Return the title and the cells of each table. Of many terms, the clearest few follow."""
        n_terms = len(self.terms["term"])
        groups, cycles = (
            _cells("Groups", self.groups, MOST_GROUPS),
            _cells("Cycles", self.cycles, MOST_CYCLES),
        )
        params = _cells("Map parameters", self.params, MOST_PARAMS)
        if n_terms <= MOST_TERMS:
            tables = [
                _cells("Terms", self.terms, MOST_TERMS),
                params,
                *[groups] * (len(groups[1]) > 2),
                cycles,
            ]
        else:
            short = [
                len(name) <= NAME_WIDTH and "interp(" not in name for name in self.terms["term"]
            ]
            with np.errstate(divide="ignore", invalid="ignore"):  # a constant target has no error
                clarity = np.abs(self.terms["coef"] / self.terms["std_error"])
            order = np.argsort(np.where(short, -clarity, np.nan))
            clearest = {name: column[order] for name, column in self.terms.items()}
            tables = [groups, cycles, params, _cells("Clearest terms", clearest, MOST_CYCLES)]
        return [(title, rows) for title, rows in tables if len(rows) > 1]


def _cells(title: str, table: Table, most: int) -> tuple[str, list[list[str]]]:
    rows = list(zip(*table.values(), strict=True))
    title += f" ({most} of {len(rows):,})" if len(rows) > most else ""
    return title, [
        list(table),
        *([_text(name, v) for name, v in zip(table, row, strict=True)] for row in rows[:most]),
    ]


def _text(name: str, value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.{DIGITS.get(name, 4)}g}"
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return text if len(text) <= NAME_WIDTH else f"{text[: NAME_WIDTH - 1]}…"


def _terms(model: Model, errors: Array) -> Table:
    covariance, n = model.required_covariance(), model.design.n_weights
    names = ["intercept", *model.basis.names(model.schema.names)]
    if model.outputs.n_scores > 1:
        names = [f"{name} ({output})" for output in model.outputs.names for name in names]
    coef = model.design.to_user(model.theta)[:n]
    half, ratios = critical_value(covariance, COVERAGE) * errors, -np.abs(coef / errors)
    return {
        "term": np.array(names, dtype=object),
        "coef": coef,
        "std_error": errors,
        "lower": coef - half,
        "upper": coef + half,
        "p_value": 2 * (ndtr(ratios) if covariance.known else stdtr(covariance.spare, ratios)),
    }


def _params(model: Model, errors: Array) -> Table:
    if model.noise_colours is not None:  # as for the errors of the periods
        errors = errors * np.sqrt(model.noise_colours)
    names = model.basis.param_names(model.schema.names)
    return {
        "param": np.array(names, dtype=object),
        "value": model.basis.params,
        "std_error": errors,
    }


def _groups(model: Model) -> Table:
    design = model.design
    members: dict[str, Array] = {}
    for group in design.basis.groups:
        members[group.name] = np.append(members.get(group.name, group.terms[:0]), 1 + group.terms)
    members = {name: terms for name, terms in members.items() if len(terms)}
    dof = design.split(model.required_covariance().dof)[0].sum(axis=0)
    importance = np.array([_deviation(model, terms) for terms in members.values()])
    order = np.argsort(-importance, kind="stable")
    return {
        "group": np.array(list(members), dtype=object)[order],
        "dof": np.array([dof[terms].sum() for terms in members.values()])[order],
        "importance": importance[order],
    }


def _deviation(model: Model, terms: Array) -> float:
    """Return that of some terms' share of the scores: by their own variances, and as the
    curvature says that they are correlated."""
    design, covariance = model.design, model.required_covariance()
    own = np.zeros(design.size)
    design.split(own)[0][:, terms] = design.split(model.theta)[0][:, terms]
    own *= design.fill(0, model.moments.deviations[: design.basis.n_terms], 0)
    variance = np.sum(own[covariance.rest > 0] ** 2)
    for positions, *_, root in covariance.blocks:
        for first in np.flatnonzero(
            (positions % design.shape[1] == 0) & (positions < design.n_weights)
        ):
            here = np.isin(positions, positions[first] + terms)
            ones, columns = root[:, first], root[:, here]
            centred = columns - np.outer(ones, ones @ columns) / (ones @ ones or 1)
            variance += np.sum(
                (centred @ (own[positions[here]] / (np.linalg.norm(centred, axis=0) + 1e-300))) ** 2
            )
    return float(np.sqrt(variance))


def _notes(model: Model, terms: Table, params: Table, converged: bool) -> list[str]:
    covariance = model.required_covariance()
    census = model.census or Census(model.count)
    chosen = any(part.is_chosen for part in model.basis.parts) or model.penalty.l1 > 0
    given = ["the terms that were chosen from the data"] * chosen + ["the penalties"] * bool(
        covariance.ridge.any()
    )
    notes = {
        f"{covariance.count:,.0f} rows, {covariance.dof.sum():.1f} degrees of freedom.": True,
        "The rows look like a table of counts, so a weight of k counts as k rows.": census.is_table,
        f"{census.n_copies:,.0f} more rows look like copies, and are not counted.": census.n_copies,
        f"Errors are conditional on {' and on '.join(given)}.": bool(given),
        "The data does not determine the terms that have no error.": np.isnan(
            terms["std_error"]
        ).any(),
        "A blank std_error means that the data does not determine that parameter.": np.isnan(
            params["std_error"]
        ).any(),
        "With so many parameters, errors ignore some correlations.": covariance.information.diagonal
        is not None,
        "The descent did not converge, so the errors are rough.": not converged,
    }
    return [note for note, holds in notes.items() if holds]
