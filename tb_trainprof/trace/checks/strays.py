"""Every event lies within the recording."""

from dataclasses import replace

import numpy as np
import polars as pl

from tb_trainprof.trace.checks.common import (
    IS_MARKER,
    SECOND,
    Ints,
    timed_work,
    warned,
    without_work,
)
from tb_trainprof.trace.checks.links import add_launch_times
from tb_trainprof.trace.tables import NO_LAUNCH, Trace
from tb_trainprof.units import NS_PER_MS, format_count, format_ms

# A launch and its kernel are never parted by this long in which nothing at all is recorded.
_LONGEST_SILENCE = SECOND
# Records with no such partner can lie further out: a kernel from before, or the closing synchronise.
_FARTHEST = 60 * SECOND
# Calls just before the first operator or after the last are common.
_MARGIN = 100 * NS_PER_MS
_ID = pl.col("correlation")
_ORPHANS = "A kernel whose launch is among them counts under `other`."


def drop_foreign_steps(trace: Trace) -> Trace:
    """Step markers of a process that recorded nothing else were pasted in from another trace."""
    host, processes = trace.host, pl.Series(trace.header.processes, dtype=pl.String)
    if len(set(processes[np.flatnonzero(np.bincount(host["track"].to_numpy()))])) < 2:
        return trace
    is_marker = host.select(IS_MARKER.fill_null(False)).to_series()
    working = processes.gather(host["track"].filter(~is_marker).unique())
    foreign = host["track"].is_in((~processes.is_in(working.implode())).arg_true().cast(pl.Int32).implode())
    if not foreign.any() or foreign.all():
        return trace
    message = (
        f"Left out {format_count(int(foreign.sum()), 'step marker')} of a process that ran nothing here."
    )
    return warned(replace(trace, host=host.filter(~foreign)), "bad_times", message)


def drop_misplaced_calls(trace: Trace) -> Trace:
    """Calls are numbered in order, so one whose neighbours are among the operators must be there too."""
    if trace.calls.is_empty() or not (extent := _own_extent(trace.host)):
        return trace
    first, last = extent[0] - _MARGIN, extent[1] + _MARGIN
    starts = trace.calls["start"].to_numpy()
    if first <= starts.min() and starts.max() <= last:
        return trace
    is_inside = pl.col("start").is_between(first, last)
    inside_ids = _ID.filter(is_inside)
    is_between = _ID.is_between(inside_ids.min(), inside_ids.max()).over("track")
    rows = trace.calls.filter(_ID > 0).filter(~is_inside & is_between)["row"]
    if rows.is_empty():
        return trace
    message = f"Left out {format_count(len(rows), 'runtime call')} stamped outside the recording. {_ORPHANS}"
    misplaced = pl.zeros(trace.host.height, pl.Boolean, eager=True).scatter(rows, True)
    return warned(_without_calls(trace, misplaced), "bad_times", message)


def _without_calls(trace: Trace, unwanted: pl.Series) -> Trace:
    orphaned = _ID.is_in(trace.host["correlation"].filter(unwanted).implode())
    work = trace.work.with_columns(correlation=pl.when(orphaned).then(NO_LAUNCH).otherwise(_ID))
    return replace(trace, host=trace.host.filter(~unwanted), work=work)


def drop_distant_records(trace: Trace) -> Trace:
    """The GPU's tracer stamps its records itself, and now and then one lands hours from the operators."""
    extent = _extent(trace)
    if extent is None:
        return trace
    distance = pl.max_horizontal(extent[0] - pl.col("start"), pl.col("start") - extent[1])

    def is_stray(table: pl.DataFrame, partners: pl.DataFrame) -> pl.Series:
        has_partner = _ID.is_in(partners["correlation"].implode()).fill_null(False)
        return table.select((distance > _FARTHEST) | (distance > 0) & has_partner).to_series()

    starts = [table["start"].to_numpy() for table in (trace.host, trace.work, trace.extras) if table.height]
    farthest = max((max(extent[0] - one.min(), one.max() - extent[1]) for one in starts), default=0)
    if farthest <= 0:
        return trace
    calls, work = is_stray(trace.host, trace.work), is_stray(trace.work, trace.host)
    extras = trace.extras.select(distance > _FARTHEST).to_series()
    count = sum(int(strays.sum()) for strays in (calls, work, extras))
    if not count:
        return trace
    trace = replace(add_launch_times(_without_calls(trace, calls)), extras=trace.extras.filter(~extras))
    message = (
        f"Left out {format_count(count, 'GPU record')} stamped up to {format_ms(farthest / NS_PER_MS)} "
        "outside the recording."
    )
    return without_work(trace, work, f"{message} {_ORPHANS}" if calls.any() else message)


def _extent(trace: Trace) -> tuple[int, int] | None:
    """Silences cut a trace into bursts. One with an operator, or a launch and its kernel, is real."""
    # What the host recorded itself is trusted, and counts as one range.
    trusted = [extent for table in (trace.host, trace.frames) if (extent := _own_extent(table))]
    ranges = np.concatenate(
        [np.array(trusted, np.int64).reshape(-1, 2), *map(_times, (trace.calls, trace.work))]
    )
    if not len(ranges):
        return None
    start, end = np.sort(ranges.T, kind="stable")
    breaks = start[1:] - end[:-1] > _LONGEST_SILENCE
    firsts, lasts = start[np.append(True, breaks)], end[np.append(breaks, True)]
    if len(firsts) == 1:
        return int(firsts[0]), int(lasts[0])
    pairs = timed_work(trace).drop_nulls("launched")
    launched, ran = (np.searchsorted(firsts, pairs[time], "right") - 1 for time in ("launched", "start"))
    real = np.append(ran[ran == launched], np.searchsorted(firsts, [s for s, _ in trusted], "right") - 1)
    return (int(firsts[real.min()]), int(lasts[real.max()])) if len(real) else None


def _own_extent(table: pl.DataFrame) -> tuple[int, int] | None:
    """Of the ranges that are no runtime calls."""
    start, end = table["start"].to_numpy(), table["end"].to_numpy()
    if "kind" in table:
        is_own = (table["kind"] != "runtime").to_numpy()
        start, end = start[is_own], end[is_own]
    return (int(start.min()), int(end.max())) if len(start) else None


def _times(table: pl.DataFrame) -> Ints:
    return np.stack([table["start"].to_numpy(), table["end"].to_numpy()], axis=1)
