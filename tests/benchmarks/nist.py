"""Correct digits on NIST's linear regression sets."""

import warnings

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression

from skgd import GDLinearRegressor
from tests.objective.test_optimum import NIST, nist
from tests.oracles import with_ones


def solve(name, X, y, intercept):
    if name == "statsmodels":
        return sm.OLS(y, with_ones(X) if intercept else X).fit().params
    kinds = {
        "skgd": GDLinearRegressor,
        "LinearRegression": LinearRegression,
        "glum": GeneralizedLinearRegressor,
    }
    model = kinds[name](fit_intercept=intercept).fit(X, y)
    return np.append([model.intercept_] * intercept, model.coef_)


def digits():
    names = "skgd", "LinearRegression", "statsmodels", "glum"
    print(
        "\n## Correct digits in the worst coefficient\n\n| Set |",
        " | ".join(names),
        f"|\n|{'---|' * 5}",
    )
    for problem in NIST:
        *arguments, certified = nist(problem)
        cells = []
        for name in names:
            try:
                with warnings.catch_warnings(action="ignore"):
                    error = np.abs(solve(name, *arguments) / certified - 1).max()
                cells.append(f"{np.clip(-np.log10(error + 1e-16), 0, 15):.1f}")
            except np.linalg.LinAlgError:
                cells.append("fails")
        print("|", problem, "|", " | ".join(cells), "|")
