"""Which rows of a column of text match a pattern. Each distinct text is tested once."""

import re
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# Polars compiles a pattern anew each time. That takes as long as `re` needs to search this much.
_FEW_BYTES = 10_000
_NO_TEXTS = pl.Series(dtype=pl.String)


class Texts:
    """`codes` has the same number for the same text. Null has the last, and matches nothing."""

    def __init__(self, column: pl.Series) -> None:
        self._matched: dict[str, Mask] = {}
        self.codes, self._distinct = _numbered(column)

    def matching(self, pattern: str) -> Mask:
        """For our own patterns, which mean the same to `re` and to Polars."""
        if pattern not in self._matched:
            if self._few is None:
                self._matched[pattern] = self._distinct.str.contains(pattern).to_numpy()
            else:
                found = map(re.compile(pattern).search, self._few) if self._few else ()
                self._matched[pattern] = np.array(list(map(bool, found)), bool)
        return self._rows(self._matched[pattern])

    def searched_for(self, pattern: str) -> Mask:
        """For a user's pattern, on which `re` could take for ever."""
        return self._rows(self._distinct.str.contains(pattern).to_numpy())

    @cached_property
    def _few(self) -> list[str] | None:
        if self._distinct.estimated_size() > _FEW_BYTES:
            return None
        texts = self._distinct.to_list()
        return None if any(one.endswith("\n") for one in texts) else texts  # In `re`, `$` matches before it.

    def _rows(self, matched: Mask) -> Mask:
        return (
            np.append(matched, False).take(self.codes) if matched.any() else np.zeros(len(self.codes), bool)
        )


def _numbered(column: pl.Series) -> tuple[NDArray[np.intp], pl.Series]:
    if column.null_count() == len(column):
        return np.zeros(len(column), np.intp), _NO_TEXTS
    if not isinstance(dtype := column.dtype, pl.Enum):
        column = column.cast(dtype := pl.Enum(column.unique().drop_nulls()))
    texts, physical = dtype.categories, column.to_physical()
    if physical.has_nulls():
        physical = physical.cast(pl.UInt32).fill_null(len(texts))
    codes = physical.to_numpy().astype(np.intp)
    is_used = np.bincount(codes, minlength=len(texts))[: len(texts)] > 0
    if is_used.all():
        return codes, texts
    return np.append(0, is_used.cumsum()).take(codes), texts[np.flatnonzero(is_used)]
