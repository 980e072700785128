"""Split the scores among the columns."""

import numpy as np
from scipy import sparse

from skgd._data import dense, dot, formed
from skgd._model.design import Design
from skgd._model.model import Model
from skgd._types import Array, Matrix


def column_shares(design: Design, theta: Array, X: Matrix, n_columns: int) -> Array:
    """Return shape (n_outputs, n_columns, n_rows). A term is shared equally among its columns."""
    weights, params = design.split(theta)
    return _shares(design, weights[:, 1:], design.expand(X, params).parts, n_columns)


def contributions(model: Model, X: Matrix) -> Array:
    """Return shape (n_rows, n_columns, n_outputs), measured from the mean training score."""
    design, n_columns = model.design, model.schema.n_columns
    model.scores(X)  # it refuses bad rows
    means = [model.mean_terms[None, terms] for _, terms, _ in design.basis.layout]
    at_means = _shares(design, design.split(model.theta)[0][:, 1:], means, n_columns)
    return (column_shares(design, model.theta, X, n_columns) - at_means).T


def _shares(design: Design, coef: Array, matrices: list[Matrix], n_columns: int) -> Array:
    shares = np.zeros((len(coef), n_columns, matrices[0].shape[0]))
    for (part, terms, _), matrix in zip(design.basis.layout, matrices, strict=True):
        reads, own = part.seen_to_read(), np.unique(part.columns)
        if reads is None or len(reads[0]) == part.n_terms * len(own):
            shares[:, own] += dot(coef[:, terms], matrix, transposed=True)[:, None] / max(
                len(own), 1
            )
            continue
        portions = 1 / np.bincount(reads[0], minlength=1)[reads[0]]
        for share, row in zip(shares, coef[:, terms], strict=True):
            sharing = sparse.csr_array(
                (row[reads[0]] * portions, reads[::-1]), (n_columns, len(row))
            )
            share += dense(sharing @ formed(matrix).T)
    return shares
