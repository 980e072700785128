"""Rows in blocks, and sums over them."""

from skgd._data.axis import SLOWEST, Axis, without_strays
from skgd._data.blocks import BLOCK_VALUES, Block
from skgd._data.census import Census
from skgd._data.column_stats import (
    LARGEST,
    REPRESENTATIVE_ROWS,
    SAMPLE_ROWS,
    SMALLEST,
    ColumnStats,
    Distribution,
    count_missing,
    refuse_missing,
)
from skgd._data.grams import StackedQR, cross_products, gram, weighted_gram, weighted_grams
from skgd._data.interpolated import Interpolated
from skgd._data.matrices import (
    NARROW,
    by_cells,
    dense,
    dot,
    for_products,
    formed,
    is_dense,
    row_slices,
    shifted,
    slice_rows,
    square_sums,
    stack,
    take_columns,
    take_rows,
)
from skgd._data.moments import FAR, Moments, Range
from skgd._data.rows import GLIMPSE_ROWS, NO_ROWS, MemoryRows, Rows, add, total
from skgd._data.threads import borrowed_threads, spread
