"""Correlation id 0 names no launch. ROCm writes it on RCCL's kernels, and CUPTI where it lost track."""

from dataclasses import replace

import numpy as np
import polars as pl

from tb_trainprof.trace import vendors
from tb_trainprof.trace.checks.common import is_collective, warned
from tb_trainprof.trace.patterns import Texts
from tb_trainprof.trace.tables import NO_LAUNCH, BlindSpot, Trace
from tb_trainprof.units import format_count

_ID = pl.col("correlation")
_CALLS = {"kernel": vendors.KERNEL_LAUNCH, "copy": "Memcpy", "memset": "Memset"}


def link_by_order(trace: Trace) -> Trace:
    """A stream runs its work in the order of the launches, so if as many of each are left over, they pair.

    Work that does not pair gets NO_LAUNCH.
    """
    calls_lack_ids = (trace.host["correlation"] == 0).any()
    if not calls_lack_ids and not (trace.work["correlation"] == 0).any():
        return trace
    trace = replace(trace, host=trace.host.with_columns(pl.when(_ID != 0).then(_ID)))
    calls = trace.calls.sort("start")
    work = trace.work.select(
        "track", "start", "kind", "correlation", is_collective=is_collective(trace)
    ).with_row_index("row")
    is_loose = _ID == 0
    if calls_lack_ids:
        first_blank = calls.filter(_ID.is_null())["start"].min()
        is_loose |= ~_ID.is_in(calls["correlation"].implode()) & (pl.col("start") >= first_blank)
    loose = work.filter(is_loose).sort("start")
    spare = calls.filter(~_ID.is_in(work["correlation"].implode()).fill_null(False))

    host_ids, work_ids = trace.host["correlation"].clone(), trace.work["correlation"].clone()
    work_ids.scatter(loose["row"], NO_LAUNCH)
    next_id = int(pl.concat([host_ids, work_ids]).drop_nulls().to_numpy().max(initial=0)) + 1
    paired = 0
    for kind, pattern in _CALLS.items():
        launches, pieces = _pairs(
            spare.filter(Texts(spare["name"]).matching(pattern)), loose.filter(pl.col("kind") == kind)
        )
        if pieces.height:
            ids = launches["correlation"].fill_null(pl.Series(next_id + paired + np.arange(pieces.height)))
            host_ids.scatter(launches["row"], ids)
            work_ids.scatter(pieces["row"], ids)
            paired += pieces.height
    trace = replace(trace, host=trace.host.with_columns(host_ids), work=trace.work.with_columns(work_ids))
    are_collectives = loose["is_collective"].all()
    if are_collectives and paired == loose.height:
        return trace  # Their time is communication, whichever call launched them.
    message = f"Correlation id 0 leaves {format_count(loose.height, 'GPU record')} without a launch."
    if paired:
        message += f" {paired:,} were matched to launches by their order."
    if paired < loose.height:
        phase = "communication" if are_collectives else "other"
        message += f" {loose.height - paired:,} count under `{phase}`, and in no step's GPU time."
    return warned(trace, "unlinked_kernels", message)


def add_launch_times(trace: Trace) -> Trace:
    """Gives the work a column `launched`, which is null unless exactly one call has its correlation id."""
    calls = trace.calls.select("correlation", launched="start").unique("correlation", keep="none")
    ids = trace.work.select("correlation").join(calls, on="correlation", how="left", maintain_order="left")
    return replace(trace, work=trace.work.with_columns(ids["launched"]))


def mark_unlinked_trace(trace: Trace) -> Trace:
    """A step lasts until its last kernel ends, so if most kernels have no step, no step's length is known."""
    unlinked = trace.work["correlation"] == NO_LAUNCH
    if trace.host.is_empty() or not unlinked.any():
        return trace
    if 2 * (unlinked & ~is_collective(trace)).sum() <= trace.work.height:
        return trace
    everything = BlindSpot(0, int(trace.host["end"].to_numpy().max()), "its kernels have no launches")
    return warned(trace, "unlinked_kernels", "Most kernels belong to no step.", [everything])


def _pairs(launches: pl.DataFrame, pieces: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both in matching order, or both empty."""
    if launches.height:
        pieces = pieces.filter(pl.col("start") >= launches["start"][0])  # The others were queued earlier.
        if (
            pieces.height == launches.height
            # A collective is communication in any phase, so two that are swapped do no harm.
            and (pieces["track"].n_unique() == 1 or pieces["is_collective"].all())
            and (pieces["start"] >= launches["start"]).all()
        ):
            return launches, pieces
    return launches.clear(), pieces.clear()
