"""A stream runs one launch after another, and a device synchronise waits for all of them."""

from dataclasses import replace

import polars as pl

from tb_trainprof.trace.checks.common import (
    SECOND,
    calls_named,
    is_collective,
    timed_work,
    warned,
    without_work,
)
from tb_trainprof.trace.columns import nulls
from tb_trainprof.trace.tables import Trace
from tb_trainprof.units import NS_PER_MS, format_count, format_ms

# With programmatic dependent launch, a kernel does overlap the next one and may outlast it. So it has to
# outlast the next two launches by the first of these, or a single witness by the second.
_PAST_TWO = NS_PER_MS
_PAST_ONE = 100 * NS_PER_MS
# ROCm can show copies and collectives on the stream of the kernels that they really run beside.
_QUEUE = ("track", "kind", "is_collective")
_DURATION = pl.col("end") - pl.col("start")
_FAR_LONGER = 10  # than any other record


def drop_work_out_of_turn(trace: Trace) -> Trace:
    """A record cannot start long after others that were launched later on its stream."""
    ids, launched = pl.col("correlation"), pl.col("launched")
    is_older = ids.is_between(1, ids.filter(launched.is_not_null()).min())  # launched before the recording
    work = timed_work(trace).with_columns(launched.fill_null(pl.when(is_older).then(-1)))
    if not (work["start"] - work["launched"] > _PAST_ONE).any():
        return trace
    rows = work.with_columns(is_collective=is_collective(trace)).with_row_index()
    rows = rows.drop_nulls("launched").sort("launched", "start")
    late = rows.filter(pl.col("start") > _earliest("start", after=2) + _PAST_ONE)["index"]
    if late.is_empty():
        return trace
    message = f"Left out {format_count(len(late), 'GPU record')} stamped after later work on the same stream."
    return without_work(trace, pl.zeros(work.height, pl.Boolean, eager=True).scatter(late, True), message)


def cut_overruns(trace: Trace) -> Trace:
    """An end that cannot be true moves to the latest that can, and no further than for others of its name."""
    work = trace.work
    if not ((work["end"] - work["start"] > _PAST_TWO) & work["correlation"].is_not_null()).any():
        return trace
    limit = pl.min_horizontal(_next_on_stream(trace), _next_sync(trace), _end_of_recording(trace))
    rows = work.select("name", "start", "end").with_columns(limit=limit)
    overruns = pl.col("limit").is_not_null()
    if rows["limit"].null_count() == rows.height:
        return trace
    longest = _DURATION.filter(~overruns).max().over("name")
    capped = pl.min_horizontal("limit", pl.col("start") + longest)
    end = rows.select(pl.when(overruns).then(capped).otherwise("end")).to_series()
    excess = (work["end"] - end).to_numpy()
    message = (
        f"Shortened {format_count((excess > 0).sum(), 'GPU record')} by up to "
        f"{format_ms(excess.max() / NS_PER_MS)}, for running past later work on the same stream, "
        "a synchronise or the recording's end. The true duration is not known."
    )
    return warned(replace(trace, work=work.with_columns(end=end)), "bad_times", message)


def _earliest(column: str, after: int) -> pl.Expr:
    """Of a queue's rows from this many further on, since the very next may be damaged too."""
    return pl.col(column).cum_min(reverse=True).shift(-after).over(_QUEUE)


def _next_on_stream(trace: Trace) -> pl.Series:
    """For work that overruns, the start of the next launch's. The branches of a graph are one launch."""
    work = trace.work
    overlaps = (pl.col("end") > pl.col("start").shift(-1) + _PAST_TWO) & (pl.col("track").diff(-1) == 0)
    if not work.select(overlaps.any()).item():
        return nulls(pl.Int64, work.height)
    rows = work.select("track", "kind", "start", "end", "correlation", is_collective=is_collective(trace))
    launch = (*_QUEUE, "correlation")
    launches = rows.drop_nulls("correlation").group_by(launch).agg(pl.min("start", "end"))
    following = launches.sort("start", "correlation").select(
        *launch,
        next_start=_earliest("start", after=1),
        next_end=_earliest("end", after=1),
        second_end=_earliest("end", after=2),
    )
    end = pl.col("end")
    overruns = (end > pl.col("next_end") + _PAST_ONE) | (end > pl.col("second_end") + _PAST_TWO)
    rows = rows.join(following, on=launch, how="left", maintain_order="left")
    return rows.select(pl.when(overruns & (pl.col("next_start") >= pl.col("start"))).then("next_start"))[:, 0]


def _end_of_recording(trace: Trace) -> pl.Series:
    """For the last work on a stream, which nothing else contradicts. Only a collective can hang."""
    last = max(trace.work["start"].to_numpy().max(), trace.host["end"].to_numpy().max(initial=0))
    if trace.work["end"].to_numpy().max() <= last + SECOND:
        return nulls(pl.Int64, trace.work.height)
    outlasts = (pl.col("end") > last + SECOND) & ~is_collective(trace)
    is_unlike_the_rest = _FAR_LONGER * _DURATION.filter(~outlasts).max() < _DURATION
    limit = pl.when(outlasts & is_unlike_the_rest).then(pl.lit(int(last), pl.Int64))
    return trace.work.select(limit).to_series()


def _next_sync(trace: Trace) -> pl.Series:
    """For work that outlasts a device synchronise called while it ran, the end of that call."""
    syncs = calls_named(trace, "DeviceSynchronize$").select(called="start", returned="end")
    # A call does not say which device it waits for.
    if syncs.is_empty() or trace.work["device"].n_unique() > 1:
        return nulls(pl.Int64, trace.work.height)
    rows = trace.work.select("start", "end").with_row_index().sort("start")
    rows = rows.join_asof(syncs.sort("called"), left_on="start", right_on="called", strategy="forward")
    overruns = pl.col("end") > pl.col("returned") + _PAST_ONE
    return rows.sort("index").select(pl.when(overruns).then("returned")).to_series()
