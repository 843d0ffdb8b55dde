"""A size is neither negative nor larger than any device's memory."""

from dataclasses import replace

import polars as pl

from tb_trainprof.trace.checks.common import warned
from tb_trainprof.trace.tables import Trace
from tb_trainprof.units import format_count

_NAMES = ("bytes", "elements_in", "elements_out")
_SIZES = pl.col(_NAMES)
_POSSIBLE = _SIZES.is_between(0, 2**42)


def forget_impossible_sizes(trace: Trace) -> Trace:
    """A count that overflowed 32 bits cannot be restored: it may have wrapped more than once."""
    tables = {"host": trace.host, "work": trace.work}
    sized = [table for table in tables.values() if any(table[name].count() for name in _NAMES)]
    count = sum(table.select(pl.any_horizontal(~_POSSIBLE).sum()).item() for table in sized)
    if not count:
        return trace
    host, work = (table.with_columns(pl.when(_POSSIBLE).then(_SIZES)) for table in tables.values())
    message = (
        f"The size of {format_count(count, 'event')} is negative or has overflowed. "
        "Their time counts, but their bytes are not known."
    )
    return warned(replace(trace, host=host, work=work), "bad_sizes", message)
