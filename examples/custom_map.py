"""
A feature map of your own
=========================

Growth levels off, so fit ``a − b·exp(−θ·age)``. The map supplies ``exp(−θ·age)`` and a start for
θ; the intercept and the coefficient are a and −b.
"""

import numpy as np
import pandas as pd

from skgd import GDLinearRegressor, plot
from skgd.features import FeatureMap


class Levelling(FeatureMap):
    def start(self, X, weights):
        return 1 / np.ptp(X, axis=0)

    def terms(self, X, params):
        return np.exp(-params * X)

    def names(self, columns):
        return [
            f"exp(-{rate:.4g}*{name})" for rate, name in zip(self.params_, columns, strict=True)
        ]


rng = np.random.RandomState(1)
X = pd.DataFrame({"age": 5 + 25 * rng.rand(16)})
y = (170 - 108 * np.exp(-0.2 * X["age"]) + 4 * rng.randn(16)).rename("height")

model = GDLinearRegressor(Levelling()).fit(X, y)
print(model.formula())

# %%
plot.FitDisplay.from_estimator(model, X, y)
plot.CoefPathDisplay.from_estimator(model)
