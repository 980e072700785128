"""Check an estimator's parameters, and resolve those that are given by name."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from skgd.features import Cosine, FeatureMap, Function, Linear, Quadratic, Sine
from skgd.features.auto import Auto
from skgd.losses import Huber, Loss, Quantile, SquaredError, Tweedie
from skgd.solvers import Adam, GradientDescent, Momentum, Rule
from skgd.solvers.first_order import FirstOrder
from skgd.solvers.newton import Newton
from skgd.solvers.solver import Solver
from skgd.solvers.svrg import BatchedNewton

MAPS: dict[str, Callable[[], FeatureMap]] = {
    "linear": Linear,
    "auto": Auto,
}
LOSSES: dict[str, Callable[[], Loss]] = {
    "squared_error": SquaredError,
    "huber": Huber,
    "absolute_error": Quantile,
    "poisson": partial(Tweedie, 1),
    "gamma": partial(Tweedie, 2),
}
RULES: dict[str, type[Rule]] = {"gd": GradientDescent, "momentum": Momentum, "adam": Adam}


def classic_map() -> FeatureMap:
    return Quadratic() + Sine(columns=0) + Cosine(columns=0)


def _one_of(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def _number(value: Any, least: float = 0, kind: Any = (float, int, Real)) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value < np.inf


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


_FLAG = "True or False", _flag
_OPTIONAL_COUNT = "None or a whole number from 1", lambda v: v is None or _number(v, 1, Integral)
ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "feature_map": (
        "None, 'linear', 'auto', a function or a FeatureMap instance",
        lambda v: (
            v is None
            or _one_of(v, *MAPS)
            or isinstance(v, FeatureMap)
            or (callable(v) and not isinstance(v, type))
        ),
    ),
    "alpha": (
        "'auto', a learning rate above 0 or a schedule (the penalty is called l2)",
        lambda v: (
            _one_of(v, "auto")
            or (_number(v) and v > 0)
            or (callable(v) and not isinstance(v, type))
        ),
    ),
    "solver": (
        "'preconditioned', 'gd', 'momentum', 'adam' or a Rule instance",
        lambda v: _one_of(v, "preconditioned", *RULES) or isinstance(v, Rule),
    ),
    "loss": (
        f"{', '.join(map(repr, LOSSES))} or a Loss instance",
        lambda v: _one_of(v, *LOSSES) or isinstance(v, Loss),
    ),
    "l2": ("'auto' or a finite number from 0", lambda v: _one_of(v, "auto") or _number(v)),
    "l1": ("a finite number from 0", _number),
    "standardize": _FLAG,
    "fit_intercept": _FLAG,
    "max_iter": ("a whole number from 1", lambda v: _number(v, 1, Integral)),
    "tol": ("None or a finite number from 0", lambda v: v is None or _number(v)),
    "criterion": ("'auto', 'gradient' or 'step'", lambda v: _one_of(v, "auto", "gradient", "step")),
    "batch_size": _OPTIONAL_COUNT,
    "n_iter_no_change": _OPTIONAL_COUNT,
    "validation_fraction": (
        "None or a number between 0 and 1",
        lambda v: v is None or (_number(v) and 0 < v < 1),
    ),
    "warm_start": _FLAG,
    "random_state": (
        "None, a whole number from 0 or a numpy RandomState",
        lambda v: v is None or _number(v, 0, Integral) or isinstance(v, np.random.RandomState),
    ),
    "verbose": ("True, False or a whole number", lambda v: _flag(v) or _number(v, 0, Integral)),
    "class_weight": (
        "None, 'balanced' or a dict of finite weights from 0",
        lambda v: (
            v is None
            or _one_of(v, "balanced")
            or (isinstance(v, Mapping) and all(map(_number, v.values())))
        ),
    ),
}


def check_parameters(estimator: Any) -> None:
    for name, value in vars(estimator).items():
        if name in ALLOWED and not ALLOWED[name][1](value):
            raise ValueError(f"{name} must be {ALLOWED[name][0]}, got {value!r}.")


def resolve_map(feature_map: Any, default: Callable[[], FeatureMap]) -> FeatureMap:
    """Return a fresh map that is ours to fit."""
    if feature_map is None:
        return default()
    if isinstance(feature_map, str):
        return MAPS[feature_map]()
    return clone(feature_map) if isinstance(feature_map, FeatureMap) else Function(feature_map)


def resolve_loss(loss: Any) -> Loss:
    resolved = LOSSES[loss]() if isinstance(loss, str) else clone(loss)
    resolved.check_settings()
    return resolved


def resolve_solver(estimator: Any, seed: int, streaming: bool) -> Solver:
    solver, size = estimator.solver, estimator.batch_size
    if solver != "preconditioned":
        rule = solver if isinstance(solver, Rule) else RULES[solver]()
        return FirstOrder(
            rule=rule, streaming=streaming, alpha=estimator.alpha, batch_size=size, seed=seed
        )
    if size is None or streaming:
        return Newton(alpha=estimator.alpha, seed=seed)
    return BatchedNewton(alpha=estimator.alpha, batch_size=size, seed=seed)
