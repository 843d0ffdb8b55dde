"""What several checks ask of a trace, and how they report."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from tb_trainprof.summary import Notice
from tb_trainprof.trace import vendors
from tb_trainprof.trace.tables import BlindSpot, Trace

Ints = NDArray[np.int64]

SECOND = 10**9
LOST_REASON = "its GPU records were lost"
# A step can do without records that last this share of it.
_DISPENSABLE_SHARE = 0.05
IS_MARKER = pl.col("name").str.starts_with("ProfilerStep#")


def warned(trace: Trace, code: str, message: str, blind_spots: Iterable[BlindSpot] = ()) -> Trace:
    """A trace has one warning of each code, so a second message joins the first."""
    messages = {warning.code: warning.message for warning in trace.header.warnings}
    messages[code] = f"{messages[code]} {message}" if code in messages else message
    header = msgspec.structs.replace(
        trace.header,
        warnings=[Notice(*warning) for warning in messages.items()],
        blind_spots=[*trace.header.blind_spots, *blind_spots],
    )
    return replace(trace, header=header)


def without_work(trace: Trace, unwanted: pl.Series, message: str) -> Trace:
    """Sets records with impossible times aside, and marks the steps that cannot do without them."""
    edges = rough_steps(trace)
    gone = timed_work(trace).filter(unwanted).drop_nulls("launched")
    gone = gone.select(start="launched", duration=pl.col("end") - pl.col("start"))
    step = step_at(edges, gone["start"])
    gone = gone.with_columns(step, length=np.diff(edges)[step.to_numpy()])
    missed = gone.filter(pl.sum("duration").over("step") > _DISPENSABLE_SHARE * pl.col("length"))
    trace = replace(trace, work=trace.work.filter(~unwanted))
    return warned(trace, "bad_times", message, spots_by_step(missed, LOST_REASON))


def calls_named(trace: Trace, pattern: str) -> pl.DataFrame:
    return trace.calls[np.flatnonzero(trace.call_names.matching(pattern))]


def is_collective(trace: Trace) -> pl.Series:
    """For each row of work."""
    return pl.Series(trace.work_names.matching(vendors.COLLECTIVE_KERNEL))


def timed_work(trace: Trace) -> pl.DataFrame:
    """The few columns that the checks need, since sorting and filtering copy every column."""
    return trace.work[["track", "start", "end", "kind", "device", "correlation", "launched"]]


def rough_steps(trace: Trace) -> Ints:
    """Edges from 0 to the host's end that cut it into steps, well enough to tell whether damage matters."""
    labels = trace.host[["name", "start", "end"]].filter(trace.host["kind"] == "label")
    markers = labels.filter(IS_MARKER)
    if markers.height:
        cuts = np.append(markers["start"].to_numpy(), markers["end"].to_numpy().max())
    else:
        cuts = labels.filter(pl.col("name").str.starts_with("Optimizer.step#"))["end"].to_numpy()
    return np.unique(np.concatenate([[0], cuts, [trace.host["end"].to_numpy().max(initial=0) + 1]]))


def step_at(edges: Ints, times: pl.Series) -> pl.Series:
    return pl.Series("step", np.searchsorted(edges, times.to_numpy(), "right") - 1)


def spots_by_step(events: pl.DataFrame, reason: str) -> list[BlindSpot]:
    """One for each `step`, from the start of its first event to the start of its last."""
    spans = events.group_by("step").agg(pl.min("start"), end=pl.max("start") + 1).sort("step")
    return [BlindSpot(start, end, reason) for _, start, end in spans.iter_rows()]
