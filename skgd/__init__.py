"""Gradient-descent estimators for scikit-learn."""

from skgd import features, plot, solvers
from skgd._classifier import GDNonlinearLogisticClassifier
from skgd._regressor import GDLinearRegressor
from skgd.solvers._verdict import DivergenceError

__version__ = "0.1.0"
__all__ = [
    "DivergenceError",
    "GDLinearRegressor",
    "GDNonlinearLogisticClassifier",
    "__version__",
    "features",
    "plot",
    "solvers",
]
