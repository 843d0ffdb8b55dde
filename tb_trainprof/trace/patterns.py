"""Which rows of a column of text match a pattern. Each distinct text is tested once."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Texts:
    def __init__(self, column: pl.Series) -> None:
        if not isinstance(dtype := column.dtype, pl.Enum):
            dtype = pl.Enum(column.unique().drop_nulls().sort())
            column = column.cast(dtype)
        codes = column.to_physical()
        self._is_null = codes.is_null().to_numpy() if codes.has_nulls() else None
        self._codes = (codes.fill_null(0) if codes.has_nulls() else codes).to_numpy().astype(np.intp)
        self._count = len(dtype.categories)
        self._used = np.flatnonzero(np.bincount(self._codes)[: self._count])
        used = dtype.categories[self._used]
        self._distinct = _Distinct(used, "\0".join(used.to_list()))

    def matching(self, pattern: str) -> NDArray[np.bool_]:
        if not len(self._used) or not (matched := _matches(self._distinct, pattern)).any():
            return np.zeros(len(self._codes), bool)
        table = np.zeros(self._count, bool)
        table[self._used] = matched
        rows = table.take(self._codes)
        return rows if self._is_null is None else rows & ~self._is_null


@dataclass(frozen=True)
class _Distinct:
    series: pl.Series = field(compare=False)
    key: str


@lru_cache(maxsize=512)
def _matches(texts: _Distinct, pattern: str) -> NDArray[np.bool_]:
    """Compiling patterns is much of a small trace's analysis, and the ranks of a job share their names."""
    return np.asarray(texts.series.str.contains(pattern).to_numpy(), bool)
