"""Loss + feature map + penalty + rows, as the value, gradient and curvature of one vector."""

from skgd._objective.dense import DenseObjective
from skgd._objective.jacobian import Jacobian
from skgd._objective.objective import Objective, Options
from skgd._objective.products import PLAIN_TERMS, block_diagonal, core_parts, implicit, leverages
from skgd._objective.summary import QuadraticSummary
from skgd._objective.surface import losses
from skgd._objective.task import SPARSE_MATRIX_LIMIT, Earlier, Task, from_origin
from skgd._objective.wide import MAX_STREAM_ENTRIES
