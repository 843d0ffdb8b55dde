"""What the host hands over to run beside it: device work on streams, and gloo's collectives on threads."""

import numpy as np

from tb_trainprof.events.arrays import NONE, Ints, Mask, take
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.step.work import blocking_calls
from tb_trainprof.trace import vendors

# A stream starts work that is already queued sooner than this after the last.
BACK_TO_BACK_NS = 30_000


class Tasks:
    """Arrays are sorted by stream, then start. Of two that overlap on a stream, the later is cut short."""

    def __init__(self, analysis: Analysis) -> None:
        host, work, gloo = analysis.host, analysis.work, analysis.gloo
        track = np.append(work.track, host.track[gloo.ranges])
        start = np.append(work.start, gloo.start)
        order = np.lexsort((start, track))

        def of_both(of_work: np.ndarray, of_gloo: np.ndarray | int) -> np.ndarray:
            return np.append(of_work, np.broadcast_to(of_gloo, len(gloo.ranges)))[order]

        self.work_row: Ints = of_both(work.rows, NONE)
        self.gloo_row: Ints = of_both(np.full(len(work), NONE), gloo.ranges)  # of the host
        self.call: Ints = of_both(work.launch, gloo.sites)
        self.owner: Ints = of_both(work.owner, Phase.COMMUNICATION)
        self.is_gloo: Mask = self.gloo_row >= 0
        # A gloo send or receive is a task only while training blocks for it.
        self._is_transfer: Mask = of_both(np.zeros(len(work), bool), gloo.is_transfer)
        self.stream: Ints = np.unique(track[order], return_inverse=True)[1]
        self._stride = analysis.end + 2
        self._stream_base = self.stream * self._stride
        self.end: Ints = self._running_maximum(of_both(work.end, host.end[gloo.ranges]))
        opens_stream = np.diff(self.stream, prepend=NONE) > 0
        self.stream_free: Ints = np.where(opens_stream, 0, np.roll(self.end, 1))
        self.start: Ints = np.maximum(start[order], self.stream_free)

        is_older = of_both(work.is_older, False)
        self.blocking_calls: Mask = blocking_calls(host, work) | _outlasting_calls(analysis)
        self.in_blocking_call: Mask = take(self.blocking_calls, self.call, False)
        self.in_graph: Mask = take(host.named(vendors.GRAPH_LAUNCH), self.call, False)
        issued = np.where(is_older, 0, self._issue_times(analysis))
        # A stream runs its work in the order in which it was handed over.
        self.issued: Ints = (
            np.minimum.accumulate((issued + self._stream_base)[::-1])[::-1] - self._stream_base
        )
        at_return = self.issued == take(host.end, self.call, NONE)
        self.follows_its_call: Mask = (at_return | self.is_gloo) & ~self._is_transfer
        self.step: Ints = np.where(
            is_older,
            NONE,
            analysis.steps.index_at(np.minimum(self.issued, take(host.start, self.call, analysis.end))),
        )

    def __len__(self) -> int:
        return len(self.start)

    def last_issued(self, stream: Ints | int, time: Ints) -> Ints:
        return self._last(self.issued, stream, time)

    def last_ended(self, stream: Ints | int, time: Ints) -> Ints:
        return self._last(self.end, stream, time)

    def _last(self, times: Ints, stream: Ints | int, time: Ints) -> Ints:
        wanted = stream * self._stride + np.minimum(time, self._stride - 1)
        found = np.searchsorted(times + self._stream_base, wanted, "right") - 1
        return np.where(take(self.stream, found, NONE) == stream, found, NONE)

    def _running_maximum(self, times: Ints) -> Ints:
        return np.asarray(np.maximum.accumulate(times + self._stream_base) - self._stream_base)

    def _issue_times(self, analysis: Analysis) -> Ints:
        """When the host is done with it. With no launch recorded: at its start, or with the one before."""
        called, returned = (
            take(analysis.host.start, self.call, NONE),
            take(analysis.host.end, self.call, NONE),
        )
        follows_at_once = self.start - self.stream_free <= BACK_TO_BACK_NS
        was_queued = (self.stream_free > called) & (follows_at_once | self.in_blocking_call)
        issued = np.select(
            [(self.call < 0) | self._is_transfer, self.is_gloo, self.start >= returned, was_queued],
            [self.start, called, returned, called],
            self.start,
        )
        with_the_last = (self.call < 0) & follows_at_once & (self.stream_free > 0)
        return np.asarray(issued[np.maximum.accumulate(np.arange(len(self)) * ~with_the_last)])


def _outlasting_calls(analysis: Analysis) -> Mask:
    """Launches that return only once their kernel is done, as on MTIA or with CUDA_LAUNCH_BLOCKING."""
    host, work = analysis.host, analysis.work
    called, returned = take(host.start, work.launch, NONE), take(host.end, work.launch, NONE)
    waited_for = (work.end <= returned) & (2 * (work.end - work.start) > returned - called) & work.is_launched
    return host.mask(work.launch[waited_for]) & host.on_training_threads
