"""The user's units, in which the textbook rules step."""

import numpy as np
from scipy import sparse

from skgd._model import Design

# Up to this size a dense product is quicker than a sparse one.
DENSE_SIZE = 200


class UserUnits:
    """The linear part of `Design.from_user`, and its transpose."""

    def __init__(self, design: Design, fit_intercept: bool) -> None:
        self.to_user = design.to_user
        coef, lead = design.basis.mixing()[1].T, sparse.coo_array([[float(fit_intercept)]])
        one = sparse.block_array([[lead, -design.constants[None] @ coef], [None, coef]])
        params = sparse.eye_array(design.size - design.n_weights)
        matrix = sparse.block_diag([*[one] * design.shape[0], params], format="csr")
        matrix = matrix.toarray() if design.size <= DENSE_SIZE else matrix
        self.push, self.pull = matrix.dot, matrix.T.dot
        if design.size <= DENSE_SIZE and np.array_equal(matrix, np.eye(design.size)):
            self.push = self.pull = np.asarray
