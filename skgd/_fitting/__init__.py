"""The steps of a fit between reading the data and reporting the result."""

from skgd._fitting.fit import Fit, History, Memory, Streamed
from skgd._fitting.separation import separation_warning
from skgd._fitting.start import Given, fresh_start, resumed_start
from skgd._fitting.stream import learn_batch
