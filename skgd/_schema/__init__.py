"""Each column's name and kind, and how any input becomes a matrix of numbers."""

from skgd._schema.columns import (
    DAY,
    DURATIONS,
    EMPTY,
    NAIVE,
    NUMBERS,
    SECONDS_PER_DAY,
    TIMES_OF_DAY,
    ZONED,
    Column,
    as_array,
    decode_array,
    decode_series,
    is_missing,
)
from skgd._schema.levels import MAX_LEVELS, UNSEEN, Level
from skgd._schema.schema import Schema, SchemaTally
from skgd._schema.table import is_lazy, not_a_table, read_table
from skgd._schema.zones import Zone
