"""
The line, step by step
======================

Plain gradient descent on sixteen ages and heights: the loss surface, the path across it, and the
line that it ends at.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgd import GDLinearRegressor, plot

rng = np.random.RandomState(1)
X = pd.DataFrame({"age": 5 + 25 * rng.rand(16)})
y = (170 - 108 * np.exp(-0.2 * X["age"]) + 4 * rng.randn(16)).rename("height")

_, ax = plt.subplots(layout="constrained")
ax.scatter(X["age"], y, color="#777777")
ax.set(xlabel="age", ylabel="height")

# %%
# The textbook run starts at slope 10 and intercept 165, and stops when the gradient is small.
textbook = GDLinearRegressor(solver="gd", alpha=1e-3, criterion="gradient", tol=0.1, max_iter=10**5)
textbook.fit(X, y, coef_init=[10], intercept_init=165)
print(f"{textbook.n_iter_:,} steps to {textbook.formula()}")

# %%
# The loss is a long, narrow valley. A few steps reach its floor, and thousands creep along it.
limits = (-8, 12), (115, 175)
plot.LossSurfaceDisplay.from_estimator(textbook, X, y, kind="3d", limits=limits)
plot.LossSurfaceDisplay.from_estimator(textbook, X, y, limits=limits, resolution=101)
plot.LossCurveDisplay.from_estimator(textbook)

# %%
# The fitted line, and how it got there.
plot.FitDisplay.from_estimator(textbook, X, y)
animation = plot.DescentAnimation.from_estimator(textbook, X, y, n_frames=20).animation_

# %%
# The default solver divides by the curvature, which makes the valley round.
default = GDLinearRegressor().fit(X, y)
print(f"{default.n_iter_} step to {default.formula()}")
