"""Time in which the profiler itself holds up training."""

import numpy as np
import polars as pl

from tb_trainprof.trace.checks.common import (
    Ints,
    rough_steps,
    spots_by_step,
    step_at,
    warned,
)
from tb_trainprof.trace.tables import Trace
from tb_trainprof.units import NS_PER_MS, format_count, format_ms

# Of a step. Nearly every recent trace has a few buffer requests of a millisecond or two.
_STALLED_SHARE = 0.05


def mark_profiler_stalls(trace: Trace) -> Trace:
    """Only the part of a stall in which the GPU runs dry makes the step longer."""
    if trace.extras.is_empty() or trace.host.is_empty() or (stalls := _stalls(trace)).is_empty():
        return trace
    edges = rough_steps(trace)
    stalls = stalls.filter(pl.col("start") < edges[-1])
    start, end, step = stalls["start"].to_numpy(), stalls["end"].to_numpy(), step_at(edges, stalls["start"])
    idle = end - start - (_busy_until(trace.work, end) - _busy_until(trace.work, start))
    stalls = stalls.with_columns(step, idle=idle, share=idle / np.diff(edges)[step.to_numpy()])
    stalls = stalls.filter(pl.sum("share").over("step") > _STALLED_SHARE)
    if stalls.is_empty():
        return trace
    message = (
        f"The profiler held up {format_count(stalls['step'].n_unique(), 'step')} for "
        f"{format_ms(stalls['idle'].to_numpy().sum() / NS_PER_MS)} while it managed its own buffers. "
        "Training does not lose that time when it is not being recorded."
    )
    return warned(trace, "profiler_stall", message, spots_by_step(stalls, "the profiler stalled it"))


def _stalls(trace: Trace) -> pl.DataFrame:
    """CUPTI also files lazy loading and a full command buffer under `overhead`, but those are the job's."""
    overhead = trace.extras.filter(category="overhead").select("name", "start", "end").sort("start")
    if overhead.is_empty():
        return overhead
    calls = trace.calls.sort("start").select("start", returned=pl.col("end").cum_max())
    # A flush can also run on CUPTI's own thread, where it stops nobody.
    blocks_a_call = (pl.col("name") == "Buffer Flush") & (pl.col("returned") >= pl.col("end"))
    return overhead.join_asof(calls, on="start").filter(
        (pl.col("name") == "Activity Buffer Request") | blocks_a_call
    )


def _busy_until(work: pl.DataFrame, times: Ints) -> Ints:
    """For how long the device has been busy at each of these times."""
    start, end = (np.append(0, np.sort(work[edge].to_numpy())) for edge in ("start", "end"))
    start[1:] = np.maximum(start[1:], end[:-1])  # Now the ranges follow one another, and cover the same.
    latest = np.searchsorted(start, times, "right") - 1
    return np.asarray(np.cumsum(end - start)[latest] - np.maximum(end[latest] - times, 0))
