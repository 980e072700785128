"""
Choosing a learning rate
========================

``alpha`` is the learning rate. The default solver needs none, but a textbook rule can be tuned
like any other parameter. A rate that diverges scores NaN, and the search goes on.
"""

import warnings

from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgd import GDLinearRegressor, plot

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = make_pipeline(StandardScaler(), GDLinearRegressor(solver="gd", tol=None, max_iter=100))
rates = [0.001, 0.01, 0.1, 1.0]
search = GridSearchCV(model, {"gdlinearregressor__alpha": rates})
with warnings.catch_warnings(action="ignore"):  # scikit-learn warns about the NaN
    search.fit(X, y)
for rate, score in zip(rates, search.cv_results_["mean_test_score"], strict=True):
    print(f"alpha={rate:<6} R² = {score:.3f}")

# %%
# Calls on the same axes add up.
ax = None
for rate in rates[:-1]:
    model.set_params(gdlinearregressor__alpha=rate).fit(X, y)
    ax = plot.LossCurveDisplay.from_estimator(model, name=f"alpha={rate}", ax=ax).ax_

# %%
# A fitted search draws as its best model, with the names of the columns.
plot.CoefPathDisplay.from_estimator(search)
plot.TermDisplay.from_estimator(search, X, y)
