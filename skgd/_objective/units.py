"""The user's units, in which the textbook rules step."""

import numpy as np
from scipy import sparse

from skgd._objective.design import Design

# Up to this size a dense product is quicker than a sparse one.
SMALL = 200


class UserUnits:
    """The linear part of `Design.from_user`."""

    def __init__(self, design: Design, fit_intercept: bool) -> None:
        self.to_user = design.to_user
        n_outputs, width = design.shape
        computed, raw, factor = design.feature_map._mixing()
        mixing = sparse.coo_array((factor, (raw, computed)), shape=(width - 1, width - 1))
        coef = sparse.eye_array(width - 1) - mixing
        lead = sparse.coo_array([[float(fit_intercept)]])
        one = sparse.block_array([[lead, -design._constants[None] @ coef], [None, coef]])
        params = sparse.eye_array(design.size - design.n_weights)
        matrix = sparse.block_diag([*[one] * n_outputs, params], format="csr")
        matrix = matrix.toarray() if design.size <= SMALL else matrix
        self.push, self.pull = matrix.dot, matrix.T.dot
        if design.size <= SMALL and np.array_equal(matrix, np.eye(design.size)):
            self.push = self.pull = np.asarray
