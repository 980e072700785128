"""Maps, losses and rules as users write them. Stored pickles name these, so they stay here."""

import numpy as np

from skgd.features import FeatureMap
from skgd.losses import Loss
from skgd.solvers import Rule


def with_squares(X):
    return np.hstack([X, X**2])


class Decay(FeatureMap):
    def __init__(self, columns=0):
        self.columns = columns

    def start(self, X, weights):
        return [1 / (np.ptp(X) or 1)]

    def terms(self, X, params):
        return np.exp(-params[0] * X)


class ExactDecay(Decay):
    def derivatives(self, X, params):
        return [-X * self.terms(X, params)]


class Counts(Loss):
    """Poisson's negative log likelihood, less a constant. It is mostly negative."""

    def value(self, y, score):
        return np.exp(score) - y * score

    def gradient(self, y, score):
        return np.exp(score) - y

    def inverse_link(self, score):
        return np.exp(score)


class RMSProp(Rule):
    def init(self, theta):
        return np.zeros_like(theta)

    def update(self, gradient, state, alpha):
        state = 0.9 * state + 0.1 * gradient**2
        return -alpha * gradient / (np.sqrt(state) + 1e-8), state
