"""Gradient-descent estimators for scikit-learn."""

from importlib import import_module
from types import ModuleType

from skgd import features, solvers
from skgd._classifier import GDNonlinearLogisticClassifier
from skgd._regressor import GDLinearRegressor
from skgd.solvers._verdict import DivergenceError

__version__ = "0.2.0"
__all__ = [
    "DivergenceError",
    "GDLinearRegressor",
    "GDNonlinearLogisticClassifier",
    "__version__",
    "features",
    "plot",
    "solvers",
]


def __getattr__(name: str) -> ModuleType:
    """Import `plot` when it is first used."""
    if name != "plot":
        raise AttributeError(f"module 'skgd' has no attribute {name!r}")
    return import_module("skgd.plot")
