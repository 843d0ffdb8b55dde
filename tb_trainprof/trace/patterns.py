"""Which rows of a column of text match a pattern. Each distinct text is tested once."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Texts:
    """`codes` has the same number for the same text."""

    def __init__(self, column: pl.Series) -> None:
        self.codes: NDArray[np.intp] = np.zeros(len(column), np.intp)
        self._used, self._count = self.codes[:0], 0
        if column.null_count() == len(column):
            return
        if not isinstance(dtype := column.dtype, pl.Enum):
            dtype = pl.Enum(sorted(set(column.unique()) - {None}))
            column = column.cast(dtype)
        texts, codes = dtype.categories, column.to_physical()
        self._count = len(texts)  # It stands for null.
        if codes.has_nulls():
            codes = codes.cast(pl.UInt32).fill_null(self._count)
        self.codes[:] = codes.to_numpy()
        self._used = np.flatnonzero(np.bincount(self.codes)[: self._count])
        used = texts if len(self._used) == len(texts) else texts[self._used]
        self._distinct = _Distinct(used, used.hash().to_numpy().tobytes())

    def matching(self, pattern: str) -> NDArray[np.bool_]:
        if not len(self._used) or not (matched := _matches(self._distinct, pattern)).any():
            return np.zeros(len(self.codes), bool)
        table = np.zeros(self._count + 1, bool)
        table[self._used] = matched
        return table.take(self.codes)


@dataclass(frozen=True)
class _Distinct:
    series: pl.Series = field(compare=False)
    hashes: bytes


@lru_cache(maxsize=512)
def _matches(texts: _Distinct, pattern: str) -> NDArray[np.bool_]:
    """Compiling patterns is much of a small trace's analysis, and the ranks of a job share their names."""
    return np.asarray(texts.series.str.contains(pattern).to_numpy(), bool)
