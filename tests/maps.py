"""Feature maps as users write them."""

import numpy as np

from skgd.features import FeatureMap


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
