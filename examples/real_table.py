"""
A real table
============

Ray Fair's survey of 6,366 married women, from "A Theory of Extramarital Affairs" (1978), as
statsmodels ships it.
"""

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from statsmodels.datasets import fair

from skgd import GDNonlinearLogisticClassifier, plot

X = fair.load_pandas().data.drop(columns="occupation_husb")
jobs = ["student", "manual", "white-collar", "skilled", "managerial", "professional"]
X["occupation"] = X.occupation.map(dict(enumerate(jobs, 1)))
y = (X.pop("affairs") > 0).map({False: "no affair", True: "some affair"})

# %%
# The frame goes in as it is, text included.
model = GDNonlinearLogisticClassifier("auto").fit(X, y)
print(model.summary())
plot.TermDisplay.from_estimator(model, X, y)

# %%
# Its held-out log loss, beside that of gradient boosting. Lower is better.
categories = X.astype({"occupation": "category"})
for estimator in model, HistGradientBoostingClassifier():
    loss = -cross_val_score(estimator, categories, y, scoring="neg_log_loss").mean()
    print(f"{type(estimator).__name__}: {loss:.3f}")

# %%
# Why the model says what it does of the first row, in log odds.
for column, share in zip(X, model.contributions(X[:1])[0], strict=True):
    print(f"{column:14} {X[column][0]!s:>7} {share:+.2f}")
