"""The penalty: a strength for each group of terms, and its value for a parameter vector."""

from skgd._penalty.elastic_net import ElasticNet
from skgd._penalty.penalty import WEAK_PRIOR, Penalty
