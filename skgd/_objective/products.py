"""The curvature of an objective without forming it: its products, and its diagonal blocks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from skgd._data import Block, MemoryRows, Rows, dense
from skgd._model import Design, Terms
from skgd._objective.objective import Objective
from skgd._types import Array
from skgd.features.basis import Basis
from skgd.losses import Loss
from skgd.solvers.block_diagonal import BlockDiagonal
from skgd.solvers.implicit import Implicit

# The most terms per output whose matrix is formed and inverted.
CORE_TERMS = 1500
# Of more plain columns than this, the diagonal tells enough, at far less cost.
PLAIN_TERMS = 800
# A direction with less curvature than this share of its terms' own is solved for until the slope
# along it is rounding error.
LEAST_CURVATURE = 1e-7


def core_parts(design: Design, most: int = CORE_TERMS) -> list[int]:
    """Return the positions of the narrowest parts that have at most `most` terms together."""
    sizes = np.array(
        [most + 1 if _is_left_out(part) else part.n_terms for part in design.basis.parts]
    )
    order = np.argsort(sizes, kind="stable")
    return sorted(order[sizes[order].cumsum() <= most].tolist())


def _is_left_out(part: Basis) -> bool:
    many = part.n_terms > PLAIN_TERMS and all(group.standardised for group in part.groups)
    return part.is_wide or many


def block_diagonal(objective: Objective, theta: Array, parts: list[int]) -> BlockDiagonal:
    """Return the diagonal blocks of the data's curvature, with matrices for the given `parts`."""
    design, past = objective.design, objective.past
    spans = [design.basis.layout[position][1] for position in parts]
    core = 1 + np.concatenate([[], *(np.arange(s.start, s.stop) for s in spans)]).astype(np.intp)
    diagonal, sums, grams = objective.diagonal_blocks(theta, parts, core)
    if past:
        diagonal = diagonal + (
            past.curvature if past.curvature.ndim == 1 else past.curvature.diagonal()
        )
    for k, start in enumerate(range(0, design.n_weights, design.shape[1])):
        if past and past.curvature.ndim == 2:
            sums[k] += dense(past.curvature[[start], start : start + design.shape[1]])[0]
            grams[k] += dense(past.curvature[start + core][:, start + core])
    totals = design.split(diagonal)[0][:, :1].copy()
    means = sums / totals * objective.options.fit_intercept
    means[:, 0] = 0
    own = design.split(diagonal)[0]
    own -= np.minimum(totals * means**2, (1 - 1e-12) * own)
    grams -= (totals * means[:, core])[:, :, None] * means[:, None, core]
    weight, common = objective.weight, np.zeros(design.shape[1]) if objective.loss.coupled else None
    return BlockDiagonal(
        np.where(objective.frozen, 0, diagonal / weight), means, core, grams / weight, common
    )


def implicit(objective: Objective, theta: Array, blocks: BlockDiagonal, ridge: Array) -> Implicit:
    """Return the curvature as products with the data. `blocks` has the `ridge` already."""
    design, loss, past = objective.design, objective.loss, objective.past
    curved: Rows = objective.rows.relabel(partial(_with_curvature, design, loss, theta))

    def dot(vector: Array) -> Array:
        total = curved.sum(partial(_product, design, loss, theta, vector), objective.width)
        return (total + past.dot(vector) if past else total) / objective.weight + ridge * vector

    least = np.maximum(objective.net.ridge, LEAST_CURVATURE * blocks.centred)
    least[blocks.intercepts] = blocks.centred[blocks.intercepts]
    return Implicit(dot, blocks, least)


def _with_curvature(design: Design, loss: Loss, theta: Array, part: MemoryRows) -> MemoryRows:
    def curvatures(block: Block) -> Array:
        return loss.curvatures(block.y, design.scored(block, theta).scores).T

    return replace(part, y=part.map(curvatures, design.width(part.sparse)))


def _product(design: Design, loss: Loss, theta: Array, vector: Array, block: Block) -> Array:
    """Return the Gauss-Newton matrix times `vector`, for a block whose y holds its curvature."""
    (weights, params), (moves, param_moves) = design.split(theta), design.split(vector)
    if block.cache is None:  # these blocks serve one θ only
        block.cache = design.expand(block.X, params)
    terms, h = block.cache, block.y.T
    change = terms.combine(moves)
    if terms.learning and param_moves.any():
        change += [terms.score_derivatives(row) @ param_moves for row in weights]
    if loss.coupled:
        change -= (h * change).sum(axis=0)
    change *= h if block.w is None else h * block.w
    return design.pull_back(weights, terms, change)


def leverages(terms: Terms, curvature: BlockDiagonal) -> Array:
    """Return ``t·P⁻¹·t`` per output and row, where t is the row's terms with a leading 1."""
    matrix, own = dense(terms.joined()), curvature.variances()[curvature.intercepts]
    whitened = (curvature.whitened(output, matrix) for output in range(len(own)))
    return own[:, None] + [np.einsum("ij,ij->i", rows, rows) for rows in whitened]
