"""Every launch has its kernel, and an operator that launches kernels in one step does so in the next."""

import numpy as np
import polars as pl

from tb_trainprof.trace import vendors
from tb_trainprof.trace.checks.common import (
    LOST_REASON,
    calls_named,
    rough_steps,
    spots_by_step,
    step_at,
    timed_work,
    warned,
)
from tb_trainprof.trace.tables import NO_LAUNCH, BlindSpot, Trace
from tb_trainprof.units import NS_PER_MS, format_count, format_ms

LOST_CODE = "lost_device_records"

# Of a step's kernels. The last few before the profiler stops often go missing, and count for less.
_LOST_SHARE, _LOST_SHARE_AT_END = 0.02, 0.05
# An operator counts as one that launches if this share of its calls do.
_NEARLY_ALWAYS = 0.9
# Of a usual step's launching operators: where the tracer recorded nothing more, and where it went on.
_SILENT_SHARE_AT_END, _SILENT_SHARE = 0.1, 0.5
# An idle GPU starts a kernel far sooner after its launch.
_QUEUED_NS = 2 * NS_PER_MS


def mark_lost_kernels(trace: Trace) -> Trace:
    """Copies and memsets are not counted: one of no bytes has no record."""
    if trace.work.is_empty() or trace.header.cut_off:
        return trace
    launching = calls_named(trace, f"{vendors.KERNEL_LAUNCH}|{vendors.GRAPH_LAUNCH}")["correlation"]
    if launching.is_in(trace.work["correlation"].implode()).all(ignore_nulls=False):
        return trace
    launches = _launches(trace)
    is_lost, is_graph = pl.col("kernels") == 0, pl.col("is_graph")
    unlinked = (trace.work["correlation"] == NO_LAUNCH).sum()
    if launches.filter(is_lost).height <= unlinked:
        return trace
    launches = launches.with_columns(step_at(rough_steps(trace), launches["start"]))
    # torch.compile can capture an empty graph. It is replayed beside full ones, as often in every step.
    graphs = launches.filter(is_graph).group_by("step").agg(lost=is_lost.sum(), found=(~is_lost).sum())
    with_empty = graphs.filter(pl.col("lost") == pl.min("lost"), pl.col("found") > 0, pl.len() > 1)
    launches = launches.filter(~(is_lost & is_graph & pl.col("step").is_in(with_empty["step"].implode())))

    usual_graph = pl.col("kernels").filter(is_graph & ~is_lost).mean().fill_null(trace.work.height)
    missing = is_lost * pl.when(is_graph).then(usual_graph).otherwise(1)
    share = pl.sum("missing") / (pl.sum("missing") + pl.sum("kernels"))
    at_end = pl.col("start") > pl.col("start").filter(~is_lost).max()
    enough = pl.when(at_end).then(_LOST_SHARE_AT_END).otherwise(_LOST_SHARE)
    lost = launches.with_columns(missing=missing).filter(is_lost & (share.over("step") > enough))
    if lost.is_empty():
        return trace
    replays = f", {lost['is_graph'].sum():,} of them graph replays" if lost["is_graph"].any() else ""
    message = (
        f"{lost.height:,} of {launches.height:,} launches have no kernel in the trace{replays}. "
        "The GPU was busier there than it looks."
    )
    return warned(trace, LOST_CODE, message, _with_backlog(trace, lost))


def _launches(trace: Trace) -> pl.DataFrame:
    """The calls that should have started kernels, each with the number of `kernels` that it has."""
    calls = trace.calls
    counts = trace.work.group_by("correlation").agg(kernels=pl.len())
    launches = (
        calls.with_columns(is_graph=pl.Series(trace.call_names.matching(vendors.GRAPH_LAUNCH)))
        .filter(pl.col("is_graph") | pl.Series(trace.call_names.matching(vendors.KERNEL_LAUNCH)))
        .join(counts, on="correlation", how="left", maintain_order="left")
        .with_columns(pl.col("kernels").fill_null(0))
    )
    # The runtime's launch can hold the driver's, and only one of the two has the kernel's id.
    is_inner = (pl.col("track") == pl.col("track").shift()) & (pl.col("start") < pl.col("end").shift())
    nest = (~is_inner.fill_null(False)).cum_sum()
    launches = launches.group_by(nest=nest).agg(pl.min("start"), pl.max("is_graph", "kernels"))
    # While a graph is being captured, launches run nothing.
    began, ended = (
        np.searchsorted(np.sort(calls_named(trace, edge)["start"]), launches["start"])
        for edge in ("StreamBeginCapture", "StreamEndCapture")
    )
    return launches.filter((pl.col("kernels") > 0) | pl.Series(began <= ended))


def mark_stopped_records(trace: Trace) -> Trace:
    """Once its buffers are full, the GPU's tracer records neither launches nor kernels. Operators go on."""
    if trace.work.is_empty() or trace.header.cut_off:
        return trace
    calls, edges = trace.calls, rough_steps(trace)
    has_work = pl.col("correlation").is_in(trace.work["correlation"].implode())
    is_launch = pl.Series(trace.call_names.matching(vendors.LAUNCH))
    launches = (
        calls[["track", "start", "correlation"]].filter(has_work | is_launch).rename({"start": "launched"})
    )
    if launches.is_empty():
        return trace
    launched, is_operator = launches["launched"].to_numpy(), trace.host["kind"] == "operator"
    starts = trace.host["start"].filter(is_operator)
    steps = step_at(edges, starts)
    has_launches = np.bincount(step_at(edges, launches["launched"]).to_numpy(), minlength=len(edges)) > 0
    is_silent = (starts.to_numpy() > launched.max()) | ~has_launches[steps.to_numpy()]
    # Nearly every trace ends with a few such operators, so this spares it the join.
    if is_silent.sum() <= _SILENT_SHARE_AT_END / 2 * len(starts) / len(edges):
        return trace
    operators = trace.host[["track", "start", "end", "name"]].filter(is_operator)
    operators = operators.with_columns(steps, is_silent=is_silent)
    heard = operators.filter(~pl.col("is_silent")).join_asof(
        launches, left_on="start", right_on="launched", by="track", strategy="forward", check_sortedness=False
    )
    does_launch = (pl.col("launched") <= pl.col("end")).fill_null(False)
    launching = heard.filter(does_launch.mean().over("name") >= _NEARLY_ALWAYS)
    if launching.is_empty():
        return trace
    usual = launching.group_by("step").len()["len"].median()
    has_ended = pl.max("start") > calls["end"].max()
    enough = pl.when(has_ended).then(_SILENT_SHARE_AT_END).otherwise(_SILENT_SHARE) * usual
    # A single operator can replay a whole backward pass, so any number is enough where a replay is missing.
    replays = np.bincount(step_at(edges, calls_named(trace, vendors.GRAPH_LAUNCH)["start"]))
    lacks_replay = pl.col("step").is_in(np.flatnonzero(replays < replays.max(initial=0)).tolist())
    silent = operators.filter("is_silent", pl.col("name").is_in(launching["name"].unique().implode()))
    silent = silent.filter((pl.len() >= enough).over("step") | lacks_replay)
    if silent.is_empty():
        return trace
    message = (
        f"The GPU records stop {format_ms(silent['start'].to_numpy().min() / NS_PER_MS)} into the trace: "
        f"{format_count(silent.height, 'operator')} that launched kernels in other steps have neither "
        "launches nor kernels. That happens when the profiler's buffers fill up."
    )
    return warned(trace, LOST_CODE, message, _with_backlog(trace, silent))


def mark_cut_replay(trace: Trace) -> Trace:
    """Where the records stop inside a graph, the last replay is only the beginning of an earlier one."""
    replays = calls_named(trace, vendors.GRAPH_LAUNCH).select("correlation", launched="start")
    if replays.is_empty() or trace.header.cut_off:
        return trace
    all_kernels = trace.work.select("kind", "correlation", "start", "name").filter(kind="kernel")
    kernels = all_kernels.join(replays, on="correlation").sort("start")
    if kernels.is_empty() or kernels["start"].max() != all_kernels["start"].max():
        return trace
    names, launched = pl.col("name"), kernels["launched"][-1]
    last = kernels.filter(launched=launched)["name"]
    begins_alike = names.head(len(last)).str.join("\n") == "\n".join(last)
    lengths = kernels.group_by("launched").agg(pl.len(), is_alike=begins_alike).filter("is_alike")["len"]
    whole = int(lengths.to_numpy().max())
    if (lengths == len(last)).sum() > 1 or len(last) >= (1 - _LOST_SHARE_AT_END) * whole:
        return trace
    message = f"The GPU records stop inside a graph replay, after {len(last):,} of its {whole:,} kernels."
    return warned(trace, LOST_CODE, message, [BlindSpot(launched, launched + 1, LOST_REASON)])


def _with_backlog(trace: Trace, lost: pl.DataFrame) -> list[BlindSpot]:
    """If the next recorded kernel had to wait, it waited for lost ones, and its step would get their time."""
    spots = spots_by_step(lost, LOST_REASON)
    work = timed_work(trace).drop_nulls("launched").sort("launched", "start")
    launched, start = work["launched"].to_numpy(), work["start"].to_numpy()
    for spot, row in zip(spots, np.searchsorted(launched, [spot.end for spot in spots]), strict=True):
        if row < len(launched) and start[row] - launched[row] > _QUEUED_NS:
            spot.end = int(launched[row]) + 1
    return spots
