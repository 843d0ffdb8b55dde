"""The array types of the analysis, and small tools for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

NONE = -1  # the row number that means "no such row"
_FEW = 4096


def take(values: NDArray[Any], rows: Ints, missing: Any) -> NDArray[Any]:
    """`values[rows]`, with `missing` for NONE and for the row after the last."""
    if len(values) > 4 * np.size(rows) + _FEW:  # They are not worth copying.
        taken = values.take(rows, mode="clip")
        return np.where((rows == NONE) | (rows == len(values)), np.array(missing, values.dtype), taken)
    return np.concatenate((values, np.array([missing], values.dtype))).take(rows)


def mask_of(rows: Ints, count: int) -> Mask:
    """True at these rows, among which NONE may be."""
    mask = np.zeros(count + 1, bool)
    mask[rows] = True
    return mask[:-1]


def among(numbers: Ints, wanted: Iterable[int] | Ints) -> Mask:
    """`np.isin` by a table, which is far quicker for numbers from NONE up to a small one."""
    chosen = np.array(wanted if isinstance(wanted, np.ndarray) else list(wanted), np.int64)
    table = np.zeros(max(numbers.max(initial=0), chosen.max(initial=0)) + 2, bool)
    table[chosen] = True
    return table.take(numbers)


def gather(column: pl.Series, rows: Ints) -> pl.Series:
    """`column[rows]`, with null for NONE."""
    return column[nullable(rows)]


def nullable(rows: Ints) -> pl.Series:
    series, is_none = pl.Series(rows.astype(np.uint32)), rows == NONE
    return series.set(pl.Series(is_none), None) if is_none.any() else series
