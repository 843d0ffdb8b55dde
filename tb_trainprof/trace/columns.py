"""Quick ways to build Polars tables. A small trace's time goes to the number of calls, not to its rows."""

from collections.abc import Mapping
from functools import cache

import polars as pl


def table_of(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Several times as quick as `pl.DataFrame(columns)`."""
    return pl.DataFrame([column.alias(name) for name, column in columns.items()])


def nulls(dtype: type[pl.DataType] | pl.DataType, count: int) -> pl.Series:
    return _null(dtype).new_from_index(0, count)


@cache
def _null(dtype: type[pl.DataType] | pl.DataType) -> pl.Series:
    return pl.Series([None], dtype=dtype)
