"""The fitted function: it predicts and describes itself, and knows nothing of how it was fitted."""

from skgd._model.contributions import column_shares
from skgd._model.design import Design
from skgd._model.formula import write_formula
from skgd._model.model import Model, Outputs
from skgd._model.terms import Terms
