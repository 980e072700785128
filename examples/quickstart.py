"""
Both models in a minute
=======================

Fit a line and a wavy boundary, with no scaler and no tuning, and save their pictures in
``pictures/``.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier, plot

folder = Path("pictures")
folder.mkdir(exist_ok=True)
rng = np.random.default_rng(0)

# %%
# Heights against ages.
ages = rng.uniform(5, 30, (40, 1))
heights = 136 + 1.5 * ages[:, 0] + rng.normal(0, 5, 40)
line = GDLinearRegressor().fit(ages, heights)
print(line.formula())
plot.FitDisplay.from_estimator(line, ages, heights).figure_.savefig(folder / "line.png")

# %%
# Two classes on either side of a wave. The fit finds the frequencies, 7 and 16, by itself.
X = rng.uniform(-1.5, 1.5, (1500, 2))
x, y = X.T
score = 4 * y + x**2 - 1 + 2.2 * np.sin(7 * x) + 1.3 * np.cos(16 * x)
labels = np.where(score + rng.logistic(0, 0.5, len(x)) > 0, "above", "below")
boundary = GDNonlinearLogisticClassifier().fit(X, labels)
print(boundary.formula())

# %%
# The boundary, and the descent that led to it.
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
plot.FitDisplay.from_estimator(boundary, X, labels, ax=left)
plot.LossCurveDisplay.from_estimator(boundary, ax=right)
figure.savefig(folder / "descent.png")
print(f"Saved line.png and descent.png in {folder}/")
