"""The fitted function: it predicts and describes itself, and knows nothing of how it was fitted."""

from skgd._model.contributions import column_shares, contributions
from skgd._model.covariance import Covariance, Information
from skgd._model.design import Design
from skgd._model.effects import effect
from skgd._model.errors import probability_intervals, target_intervals
from skgd._model.formula import write_formula
from skgd._model.model import REFIT, Model, Outputs
from skgd._model.residuals import Residuals
from skgd._model.summary import Summary
from skgd._model.terms import Terms
