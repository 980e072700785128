"""The parts of the class docstrings that the two estimators share."""

from typing import TypeVar

T = TypeVar("T", bound=type)

PARAMETERS = """alpha : "auto", float or callable, default="auto"
        **The learning rate**, not a penalty. It is a number, or a function of the step for a
        schedule. Under the default solver 1 is a whole Newton step. ``"auto"`` never diverges.
    solver : {"preconditioned", "gd", "momentum", "adam"} or Rule, default="preconditioned"
        The default divides the gradient by the curvature, so units and correlation do not slow
        it. The others are the textbook rules, in the units of X.
    l1 : float, default=0
        The weight of the penalty ``‖s·β‖₁``.
    standardize : bool, default=True
        Whether s, in the penalties, is each term's standard deviation. Otherwise it is 1.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    max_iter : int, default=10_000
        The most steps, or epochs, to take.
    tol : float or None, default=1e-6
        The tolerance of `criterion`. None takes exactly `max_iter` steps.
    criterion : {"auto", "gradient", "step"}, default="auto"
        What must fall below `tol`: the distance of the standardised coefficients from the
        optimum, the largest gradient entry, or the largest relative move.
    batch_size : int, optional
        Step on shuffled batches of this many rows. The history has one entry per epoch.
    n_iter_no_change : int, optional
        Stop after this many steps without improvement. With a validation set it is that loss
        that must improve, and the best parameters are kept.
    validation_fraction : float, optional
        The share of the rows to set aside as a validation set.
    warm_start : bool, default=False
        Go on from the fitted model, with its feature map and the solver's state.
    random_state : int or RandomState, optional
        Shuffles the batches and the validation split. Nothing else is random.
    verbose : bool, default=False
        Show a progress bar."""

ATTRIBUTES = """term_names_ : ndarray of shape (n_terms,)
        The name of each term, in the order of ``coef_``.
    feature_map_ : FeatureMap
        The map as fitted.
    map_params_ : ndarray
        Its parameters; for waves, angular frequencies. `summary` has their errors.
    cycles_ : list of Cycle
        The repeating shapes that were found or asked for, strongest first.
    penalties_ : dict
        The learned strength of each group of terms, by its name.
    baseline_ : float or ndarray of shape (n_outputs,)
        The mean score of the training rows, from which `contributions` are measured.
    feature_importances_ : ndarray of shape (n_features,)
        How much each column moves the scores, free of units.
    loss_curve_ : ndarray of shape ``(n_iter_ + 1,)``
        The loss, with the penalty, at the start and after each step.
    validation_loss_curve_ : ndarray of shape ``(n_iter_ + 1,)``
        The loss on the validation set, if there is one, without the penalty.
    coef_path_, intercept_path_, map_params_path_ : ndarray
        The parameters, from the start to the fitted values.
    path_steps_ : ndarray
        The step of each row of the paths. They are thinned evenly past 32 MiB.
    n_iter_ : int
        The steps taken.
    stop_reason_ : str
        "converged", "max_iter", "precision" (rounding hides any further gain), "early_stopping",
        "no_improvement", "creeping", "callback" or "partial_fit".
    alpha_, l2_ : float
        The last learning rate, and the L2 penalty of the linear terms.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names."""


def public_estimator(cls: T) -> T:
    """Fill in the shared docs, and give the class the public path that pickles then record."""
    cls.__module__ = "skgd"
    cls.__doc__ = (cls.__doc__ or "").format(parameters=PARAMETERS, attributes=ATTRIBUTES)
    return cls
