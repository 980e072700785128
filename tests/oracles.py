"""Answers that owe nothing to skgd."""

import numpy as np
from scipy.special import expit


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def least_squares(X, y):
    """Return the fitted values of ordinary least squares on standardised columns."""
    centred = X - X.mean(axis=0)
    A = with_ones(centred / np.where(np.ptp(X, axis=0) > 0, centred.std(axis=0), 1))
    return A @ np.linalg.lstsq(A, y, rcond=1e-12)[0]


def distance_to_optimum(model, X, y):
    """Return the largest standardised entry of an exact Newton step from a linear classifier."""
    X = np.asarray(X, dtype=float)
    A = with_ones((X - X.mean(axis=0)) / X.std(axis=0))
    beta = np.append(0, model.coef_[0] * X.std(axis=0))
    p = expit(X @ model.coef_[0] + model.intercept_[0])
    gradient = A.T @ (p - y) / len(y) + model.l2_ * beta
    hessian = (A.T * (p * (1 - p))) @ A / len(y) + model.l2_ * np.diag(np.arange(len(beta)) > 0)
    return np.abs(np.linalg.solve(hessian, gradient)).max()


def differences(function, point, step=1e-6):
    """Return the derivative of `function` by each entry of `point`, on the first axis."""
    moves = step * np.eye(len(point))
    return np.array([(function(point + m) - function(point - m)) / (2 * step) for m in moves])
