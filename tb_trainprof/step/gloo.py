"""Gloo runs a collective on a thread of its own: which call each belongs to, and when training waits."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np

from tb_trainprof.events.arrays import NONE, Ints, Mask, among, take
from tb_trainprof.events.frames import Frames
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import Piecewise, Spans
from tb_trainprof.events.messages import kind_of
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.thread import LONG_GAP_NS
from tb_trainprof.trace import names

# Python takes up to this long from its last operator through a `wait()` that returns at once.
_NOT_BLOCKED_NS = 200_000


@dataclass(frozen=True)
class Gloo:
    """Rows of the host, one of each for every collective."""

    ranges: Ints
    calls: Ints  # the `c10d` operator, or NONE
    is_transfer: Mask  # a send or a receive
    start: Ints  # of the range; for a send or receive, when its thread began to block for it

    @property
    def sites(self) -> Ints:
        """Where each was asked for, as nearly as the trace says."""
        return np.where(self.calls >= 0, self.calls, self.ranges)


def find_gloo(host: Host, frames: Frames) -> Gloo:
    is_range = host.named(names.GLOO)
    if not is_range.any():
        return Gloo(host.rows[:0], host.rows[:0], is_range[:0], host.start[:0])
    ranges, calls = _with_calls(host, is_range)
    is_transfer, start = host.named(names.GLOO_TRANSFER)[ranges], host.start[ranges]
    in_training = is_transfer & take(host.on_training_threads, calls, True)
    start[in_training] = _blocked_since(host, frames, ranges[in_training], host.end[ranges])
    return Gloo(ranges, calls, is_transfer, start)


def _with_calls(host: Host, is_range: Mask) -> tuple[Ints, Ints]:
    """Nothing links a range to its call but their order: first come, first served."""
    is_call = host.named(names.COLLECTIVE_CALL) & ~host.holds(host.named(names.COLLECTIVE_LABEL))
    is_call &= ~host.named("^c10d::monitored_barrier")  # it runs as sends and receives
    rows = np.flatnonzero(is_range | is_call)
    rows = rows[np.argsort(host.start[rows], kind="stable")]
    steps = np.searchsorted(np.sort(host.start[host.is_marker]), host.start[rows], "right")
    queues: defaultdict[str | None, deque[tuple[int, int]]] = defaultdict(deque)
    calls = []
    for row, step, name in zip(rows.tolist(), steps.tolist(), host.column("name", rows), strict=True):
        kind = kind_of(name)
        queue = queues["all_reduce" if kind == "reduce_scatter" else kind]  # as gloo runs it
        if is_range[row]:
            calls.append(queue.popleft()[0] if queue else NONE)
            continue
        if queue and queue[0][1] != step:  # a call whose range was lost shifts only its own step
            queue.clear()
        queue.append((row, step))
    return rows[is_range[rows]], np.array(calls, np.int64)


def _blocked_since(host: Host, frames: Frames, transfers: Ints, gloo_ends: Ints) -> Ints:
    """Their ranges end when `wait()` returns, so the thread has blocked since the last thing that it did."""
    training = host.on_training_threads
    python = among(frames.track, host.track[training])
    edges = [host.start[training], host.end[training], frames.start[python], frames.end[python], gloo_ends]
    times, end = np.sort(np.concatenate(edges)), host.end[transfers]
    since = np.maximum(take(times, np.searchsorted(times, end) - 1, 0), host.start[transfers])
    return np.where(end - since < _NOT_BLOCKED_NS, end, since)


def gloo_waits(host: Host, gloo: Gloo, host_phases: Piecewise) -> Spans:
    """Where the training threads only wait for gloo."""
    if not len(gloo.ranges):
        return Spans.empty()
    called, end = host.start[gloo.sites], host.end[gloo.ranges]
    blocks = gloo.is_transfer & take(host.on_training_threads, gloo.calls, True) & (gloo.start < end)
    blocked = Spans.union(gloo.start[blocks], end[blocks])
    marks = host.spans(host.named(names.FUNCTIONAL_WAIT) & host.on_training_threads)
    collective = ~gloo.is_transfer
    stated = blocked | (marks & Spans.union(called[collective], end[collective], bridge=0))
    is_marked = host.inside(host.named(names.FUNCTIONAL_COLLECTIVE))[gloo.sites] & bool(len(marks))
    unmarked = collective & ~is_marked
    waits = stated | _unmarked_waits(host, called[unmarked], end[unmarked], blocked | marks)
    return waits - host_phases.where(Phase.DATA)


def _unmarked_waits(host: Host, called: Ints, end: Ints, other_waits: Spans) -> Spans:
    """No operator runs while a collective is under way, and training goes on when it ends."""
    running = Spans.union(called, end, bridge=0)
    if not len(running):
        return running
    computing = host.is_operator & host.on_training_threads & host.named(r"^aten::|^CompiledFunction")
    # DDP makes a few views between two waits, and an update may hold a wait.
    views = computing & host.named(names.CALLBACK_OPERATOR)
    busy = host.spans(computing & ~views) | other_waits | ((host.spans(views) | host.updates) - running)
    gaps = Spans(np.append(0, busy.end), np.append(busy.start, host.end.max()))
    last = np.searchsorted(running.start, gaps.end) - 1
    leeway = np.maximum(LONG_GAP_NS, gaps.lengths // 4)
    wakes_with_it = np.abs(gaps.end - take(running.end, last, 0)) < leeway
    # With several collectives in flight, the wait can be for an earlier one than the last.
    ends = np.sort(end)
    # Gloo wakes the waiter before it closes its range, and can lose its core in between.
    closed_by = gaps.end + np.minimum(leeway, gaps.lengths)
    sees_an_end = np.searchsorted(ends, closed_by, "right") > np.searchsorted(ends, gaps.start)
    still_running = running.contains(gaps.end)
    waits = gaps[wakes_with_it & ~still_running | sees_an_end & still_running]
    return waits & running
