"""
The wavy boundary
=================

Logistic regression on ``x², x, y², y, sin(θ·x), cos(θ'·x)``, with both frequencies learned.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgd import GDNonlinearLogisticClassifier, plot

rng = np.random.default_rng(3)
X = pd.DataFrame(rng.uniform(-1.5, 1.5, (600, 2)), columns=["x", "y"])
score = 2 * X.x**2 + 5 * X.y - 2 + 3 * np.sin(2.5 * X.x) + 2.5 * np.cos(11 * X.x)
labels = (score + rng.logistic(size=600) > 0).astype(int)

_, ax = plt.subplots(layout="constrained")
for label, marker, colour in [(0, "o", "#0072B2"), (1, "^", "#D55E00")]:
    ax.scatter(*X[labels == label].T.values, s=12, marker=marker, color=colour, label=label)
ax.set(xlabel="x", ylabel="y")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

# %%
# The classic run: plain steps at rate 0.1 from a fixed start. It creeps for a long time, so
# ``tol=None`` asks for an exact number of steps.
classic = GDNonlinearLogisticClassifier(solver="gd", alpha=0.1, l2=0, tol=None, max_iter=5000)
classic.fit(X, labels, coef_init=[0, 10, 2, 2, 2, 2], intercept_init=-10, map_params_init=[2, 3])
plot.LossCurveDisplay.from_estimator(classic)
plot.CoefPathDisplay.from_estimator(classic)

# %%
# Descent only polishes a frequency that is nearly right. This run never finds the fast wave.
plot.FitDisplay.from_estimator(classic, X, labels)

# %%
# The default fit searches for its starting frequencies first.
default = GDNonlinearLogisticClassifier().fit(X, labels)
print(default.formula())
plot.FitDisplay.from_estimator(default, X, labels)

# %%
# The loss over the two frequencies, the last two parameters, shows why a search is needed.
plot.LossSurfaceDisplay.from_estimator(
    default, X, labels, parameters=(7, 8), limits=[(0.5, 14), (0.5, 20)], resolution=70
)
