"""What either estimator predicts, before any threshold."""


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)
