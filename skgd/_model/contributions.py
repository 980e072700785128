"""Split the scores among the columns."""

import numpy as np
from scipy import sparse

from skgd._data import dot, formed
from skgd._model.design import Design
from skgd._types import Array, Matrix


def column_shares(design: Design, theta: Array, X: Matrix, n_columns: int) -> Array:
    """Return shape (n_outputs, n_columns, n_rows). A term is shared equally among its columns."""
    weights, params = design.split(theta)
    terms = design.expand(X, params)
    shares = np.zeros((len(weights), n_columns, X.shape[0]))
    for part, matrix, span in zip(design.basis.parts, terms.parts, terms.spans, strict=True):
        reads, coef = part.reads(), weights[:, span]
        if reads is None or len(reads[0]) == part.n_terms * len(part.columns):
            own = np.unique(part.columns)
            shares[:, own] += dot(coef, matrix, transposed=True)[:, None] / max(len(own), 1)
            continue
        portions = 1 / np.bincount(reads[0], minlength=1)[reads[0]]
        for share, row in zip(shares, coef, strict=True):
            sharing = sparse.csr_array(
                (row[reads[0]] * portions, reads[::-1]), (n_columns, len(row))
            )
            share += sharing @ formed(matrix).T
    return shares
