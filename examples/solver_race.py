"""
Solvers on one surface
======================

Four rules cross the same valley from the same start.
"""

import numpy as np

from skgd import GDLinearRegressor, plot

rng = np.random.default_rng(0)
X = rng.multivariate_normal([0, 0], [[1, 1.6], [1.6, 4]], 200)
y = X @ [2, -1] + rng.normal(size=200)

rates = {"gd": 0.18, "momentum": 0.02, "adam": 0.3, "preconditioned": 0.5}
fits = {
    solver: GDLinearRegressor(
        solver=solver, alpha=alpha, fit_intercept=False, tol=None, max_iter=60
    )
    for solver, alpha in rates.items()
}
for fit in fits.values():
    fit.fit(X, y, coef_init=[-4, -1.5])

# %%
plot.LossSurfaceDisplay.from_estimator(fits, X, y, resolution=81)
plot.LossCurveDisplay.from_estimator(fits)

# %%
# The same as a film.
animation = plot.DescentAnimation.from_estimator(fits, X, y, n_frames=12).animation_
