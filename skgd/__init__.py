"""Gradient-descent estimators for scikit-learn."""

from importlib import import_module
from types import ModuleType

from skgd import features, losses, solvers
from skgd._estimators.classifier import GDNonlinearLogisticClassifier
from skgd._estimators.regressor import GDLinearRegressor
from skgd._model import Summary
from skgd.solvers.verdict import DivergenceError

__version__ = "0.4.0"
__all__ = [
    "DivergenceError",
    "GDLinearRegressor",
    "GDNonlinearLogisticClassifier",
    "Summary",
    "__version__",
    "features",
    "losses",
    "plot",
    "solvers",
]


def __getattr__(name: str) -> ModuleType:
    """Import `plot` when it is first used."""
    if name != "plot":
        raise AttributeError(f"module 'skgd' has no attribute {name!r}")
    return import_module("skgd.plot")
