"""What a rank's summary keeps for the replay across ranks: its own time between collectives.

A whole step is a chain of points. Each ends a stretch of one phase, or a wait, which has no time of its own.
A call becomes ready at one point, and is needed at a later one.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tb_trainprof.events.arrays import NONE, Ints, Mask, among, take
from tb_trainprof.events.intervals import NEVER, Piecewise, Spans, sorted_edges
from tb_trainprof.events.messages import POINT_TO_POINT
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.step.thread import LONG_GAP_NS
from tb_trainprof.step.work import blocking_calls
from tb_trainprof.summary import RankGraph
from tb_trainprof.units import NS_PER_MS

VERSION = 1
POINT = np.dtype(
    [
        ("step", "<i8"),
        ("time", "<f8"),  # in ms from the trace's start
        ("ms", "<f8"),  # of the stretch that ends here
        ("starved_ms", "<f4"),  # the part of that in which a GPU waits for the CPU
        ("phase", "i1"),
        ("turn", "<i4"),  # numbers the trace's forward and backward passes; NONE outside them
    ]
)
# `after` is the call before it on its stream or thread, and `met` when it ended on its peers too.
CALL = np.dtype([("ready", "<i4"), ("needed", "<i4"), ("after", "<i4"), ("met", "<f8")])

# A call that starts this soon after the one before it on its lane was queued behind it.
_QUEUED_NS = 200_000
# With operators running for this share of a GPU's idle time, the GPU waits for them, not for a collective.
_LAUNCHING_SHARE = 0.25
# Below this share of a typical pass, a piece is bookkeeping between two passes.
_SMALLEST_PASS = 0.02
_BRINGS_INPUTS = ("recv", "all_gather", "all_to_all")


def rank_graph(analysis: Analysis, calls: pl.DataFrame, steps: Mask) -> RankGraph | None:
    """`calls` is from `find_collectives`. Only these steps get points."""
    windows = analysis.windows[steps]
    if not len(windows) or len(analysis.work.table["device"].drop_nulls().unique()) > 1:
        return None
    start, end, called = (calls[name].to_numpy() for name in ("start", "end", "called"))
    window = take(np.where(steps, np.cumsum(steps) - 1, NONE), calls["step"].to_numpy(), NONE)
    first, last = take(windows.start, window, 0), take(windows.end, window, 0)
    is_message = calls["kind"].is_in(POINT_TO_POINT).to_numpy()
    is_posted = is_message & calls["gloo"].to_numpy()  # it is under way long before it blocks
    after = np.where(is_posted, NONE, _before_on_lane(calls))
    is_queued = (after >= 0) & (start - take(end, after, 0) < _QUEUED_NS)
    ready = np.where(is_queued | is_posted, np.minimum(_earliest(analysis, calls), start), start)
    ready = ready.clip(first, last)

    waits, woken = _waits(analysis, calls)
    phases = _coarse_phases(analysis, np.concatenate([start, end, windows.edges]))
    needed = np.where(woken >= 0, woken, _needed_unseen(calls, phases, last))
    is_needed = (window >= 0) & (needed <= last) & (needed > ready)
    cuts = np.concatenate([phases.edges, waits.edges, ready[window >= 0], needed[is_needed]])
    stretches = windows.cut(cuts)

    # Each step begins with a point of its own, also where the step before it ends at that time.
    time = np.append(windows.start, stretches.end)
    owner = np.append(np.arange(len(windows)), windows.index_at(stretches.start))
    order = np.lexsort((time, owner))
    is_work = ~waits.contains(stretches.start)
    phase, lengths = phases.at(stretches.start), stretches.lengths * is_work
    starved = analysis.attribution.starved.time_within(stretches.start, stretches.end) * is_work
    breaks = np.append(ready[is_message], windows.start)
    points = np.zeros(len(time), POINT)
    points["step"], points["time"] = analysis.steps.numbers[steps][owner], time / NS_PER_MS
    points["phase"], points["turn"] = Phase.OTHER, NONE
    own = points[len(windows) :]
    own["ms"], own["starved_ms"] = lengths / NS_PER_MS, starved / NS_PER_MS * bool(len(analysis.work))
    own["phase"], own["turn"] = phase, _turns(stretches, phase, lengths, breaks)

    def point_at(times: Ints, exists: Mask) -> Ints:
        # A step's index sets its times apart from the next one's.
        return np.where(exists, np.searchsorted((time + owner)[order], times + window), NONE)

    links = np.zeros(calls.height, CALL)
    links["ready"], links["needed"] = point_at(ready, window >= 0), point_at(needed, is_needed)
    links["after"], links["met"] = after, np.where(is_posted & (woken < 0), called, end) / NS_PER_MS
    return RankGraph(VERSION, points[order].tobytes(), links.tobytes())


def read_graph(graph: RankGraph | None, calls: int) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """The points and the calls. Without a graph there are no points, and no call has one."""
    if graph and graph.version == VERSION:
        return np.frombuffer(graph.points, POINT), np.frombuffer(graph.calls, CALL)
    return np.zeros(0, POINT), np.array([(NONE, NONE, NONE, 0)] * calls, CALL)


def _before_on_lane(calls: pl.DataFrame) -> Ints:
    ordered = calls.with_row_index().sort("start", "end")
    before = pl.col("index", "end").shift().over("gloo", "lane")
    found = ordered.with_columns(before.name.suffix("_before")).sort("index")
    is_over = pl.col("end_before") <= pl.col("start")
    return found.select(pl.when(is_over).then(pl.col("index_before").cast(pl.Int64)).otherwise(NONE))[
        :, 0
    ].to_numpy()


def _earliest(analysis: Analysis, calls: pl.DataFrame) -> Ints:
    """When a call could have begun on a free lane: once the kernels launched before it are done."""
    work, called = analysis.work, calls["called"].to_numpy()
    rows = np.flatnonzero(work.is_launched & ~work.is_collective)
    rows = rows[np.argsort(work.launch_time[rows], kind="stable")]
    done = take(np.maximum.accumulate(work.end[rows]), np.searchsorted(work.launch_time[rows], called) - 1, 0)
    return np.where(calls["gloo"].to_numpy(), called, np.maximum(called, done))


def _waits(analysis: Analysis, calls: pl.DataFrame) -> tuple[Spans, Ints]:
    """Where the rank waits for a call to end, and for each such call when it went on; NONE for others."""
    start, end = calls["start"].to_numpy(), calls["end"].to_numpy()
    idle = analysis.attribution.phases.where(Phase.COMMUNICATION)
    idle = idle[~_waits_for_launches(analysis, idle)]
    span, woken = idle.index_at(end - 1), end
    # Gloo wakes the waiter before it closes its range.
    before = np.searchsorted(idle.end, end, "right") - 1
    went_on = take(idle.end, before, 0)
    leeway = np.maximum(LONG_GAP_NS, take(idle.lengths, before, 0) // 4)
    is_explained = np.isin(went_on, end)
    closes_late = calls["gloo"].to_numpy() & (start < went_on) & (end - went_on < leeway) & ~is_explained
    closes_late &= span < 0
    span, woken = np.where(closes_late, before, span), np.where(closes_late, went_on, woken)
    is_awaited = (span >= 0) & (start < end)
    waits = Spans.union(np.maximum(take(idle.start, span, 0), start)[is_awaited], woken[is_awaited], bridge=0)
    return waits, np.where(is_awaited, woken, NONE)


def _waits_for_launches(analysis: Analysis, idle: Spans) -> Mask:
    host, work = analysis.host, analysis.work
    rows = np.flatnonzero(~work.is_collective)
    if not len(rows):
        return np.zeros(len(idle), bool)
    rows = rows[np.argsort(work.start[rows], kind="stable")]
    following = take(work.launch_time[rows], np.searchsorted(work.start[rows], idle.end), NONE)
    operators = host.spans(host.is_operator & host.on_training_threads & host.named("^aten::"))
    launching = operators - host.spans(blocking_calls(host, work)) - analysis.gloo_waits
    is_busy = launching.time_within(idle.start, idle.end) > _LAUNCHING_SHARE * idle.lengths
    return np.asarray(is_busy & (following > idle.end - _QUEUED_NS))


def _coarse_phases(analysis: Analysis, call_edges: Ints) -> Piecewise:
    """Between two kernels, a collective that runs on is no communication phase worth a point."""
    phases = analysis.attribution.phases
    edges = sorted_edges(call_edges)
    meets_edge = np.searchsorted(edges, phases.edges[1:], "right") > np.searchsorted(edges, phases.edges[:-1])
    stays = (phases.values != Phase.COMMUNICATION) | meets_edge
    source = np.maximum.accumulate(np.where(stays, np.arange(len(stays)), 0))
    return Piecewise(phases.edges, phases.values[source], phases.outside).merged()


def _needed_unseen(calls: pl.DataFrame, phases: Piecewise, step_end: Ints) -> Ints:
    """A call that compute hid: inputs are needed by the next pass, anything else by the update."""
    end = calls["end"].to_numpy()

    def next_start(*of: Phase) -> Ints:
        starts = phases.edges[:-1][among(phases.values, of)]
        return take(starts, np.searchsorted(starts, end), NEVER)

    update, any_pass = next_start(Phase.OPTIMIZER), next_start(Phase.FORWARD, Phase.BACKWARD)
    needed = np.where(calls["kind"].is_in(_BRINGS_INPUTS).to_numpy(), np.minimum(any_pass, update), update)
    # A receive that never blocked ends with its `wait()`, where its tensor is used.
    has_waited = (calls["gloo"] & calls["kind"].is_in(POINT_TO_POINT)).to_numpy()
    return np.where(has_waited, end, np.minimum(needed, np.maximum(step_end, end)))


def _turns(stretches: Spans, phase: Ints, lengths: Ints, breaks: Ints) -> Ints:
    """A pass lasts until one of the other kind begins, the step ends, or the rank sends or receives."""
    rows = np.flatnonzero(among(phase, (Phase.FORWARD, Phase.BACKWARD)) & (lengths > 0))
    section = np.searchsorted(np.sort(breaks), stretches.start[rows], "right")
    begins = (np.diff(section, prepend=NONE) != 0) | (np.diff(phase[rows], prepend=NONE) != 0)
    turn = np.cumsum(begins) - 1
    totals, kinds = np.bincount(turn, lengths[rows]), phase[rows][begins]
    # Weighted by length, so that many tiny pieces do not make a tiny pass typical.
    typical = np.bincount(kinds, totals**2) / np.maximum(np.bincount(kinds, totals), 1)
    turns = np.full(len(phase), NONE)
    turns[rows] = np.where((totals >= _SMALLEST_PASS * typical[kinds])[turn], turn, NONE)
    return turns
