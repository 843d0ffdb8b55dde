"""Device work, each piece tied to the call, the phase and the step that launched it."""

from functools import cached_property

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, Mask, take
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import Piecewise, Spans
from tb_trainprof.events.labels import PHASE_LABELS
from tb_trainprof.events.launches import Launches
from tb_trainprof.events.phase import Phase
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.step.boundaries import Steps
from tb_trainprof.trace import vendors
from tb_trainprof.trace.tables import NO_LAUNCH

_STAGED_SHARE = 0.02


class Work(Ranges):
    """`launch` is a row of the host. It, `phase` and `step` are NONE where the trace has no launch."""

    def __init__(self, launches: Launches, host: Host, host_phases: Piecewise, steps: Steps) -> None:
        super().__init__(launches.work.table)
        self.names, self.launch = launches.work.names, launches.of_work
        self.is_launched: Mask = self.launch >= 0
        self.launch_time: Ints = take(host.start, self.launch, NONE)
        self.is_collective = self.named(vendors.COLLECTIVE_KERNEL) | self.where(
            pl.col("collective").is_not_null() & (pl.col("kind") == "kernel")
        )
        self.phase: Ints = take(phases_of_calls(host, host_phases), self.launch, NONE)
        self.step: Ints = np.where(self.is_launched, steps.index_at(self.launch_time), NONE)
        # Correlation ids count up, so a smaller one than any launch has was queued before the recording.
        lowest = host.table["correlation"].min()
        first_launched = self.start[self.is_launched].min(initial=np.iinfo(np.int64).max)
        earlier = self.where(pl.col("correlation") < lowest) if lowest is not None else False
        self.is_older: Mask = np.select(
            [self.is_launched, self.where(pl.col("correlation") == NO_LAUNCH)],
            [self.launch_time < steps.spans.start[0], self.start < steps.spans.start[0]],
            (earlier | (self.start < first_launched)) & self.is_launched.any(),
        )

    @cached_property
    def is_copy(self) -> Mask:
        return (self.table["kind"] == "copy").to_numpy()

    @cached_property
    def busy(self) -> Spans:
        return self.spans(self.rows)

    @cached_property
    def computing(self) -> Spans:
        return self.spans(~self.is_collective)

    @cached_property
    def communicating(self) -> Spans:
        return self.spans(self.is_collective)

    @cached_property
    def owner(self) -> Ints:
        """The phase that its time counts for."""
        phase = np.where(self.is_launched, self.phase, Phase.OTHER)
        return np.where(self.is_collective, Phase.COMMUNICATION, phase)


def phases_of_calls(host: Host, host_phases: Piecewise) -> Ints:
    """Each host row's phase. A thread that loads beside the training thread has a phase of its own."""
    loading = host.is_loader | (host.is_label & host.named(PHASE_LABELS[Phase.DATA]))
    prefetching = ~host.on_training_threads & host.within(loading)
    return np.where(prefetching, Phase.DATA, host_phases.at(host.start))


def blocking_calls(host: Host, work: Work) -> Mask:
    """Runtime calls in which training waits for the device: synchronisations, and copies that wait."""
    blocks = host.named(vendors.SYNC_CALL)
    called, returned = take(host.start, work.launch, NONE), take(host.end, work.launch, NONE)
    # A copy from pageable memory returns once its last part is staged, just before it ends.
    is_waited_for = work.is_copy & (work.end - returned <= _STAGED_SHARE * (returned - called))
    # A small asynchronous copy within the device can also finish before its call returns.
    blocks[work.launch[is_waited_for & work.named(vendors.BLOCKING_COPY)]] = True
    return blocks & host.is_runtime & host.on_training_threads


def step_windows(steps: Steps, work: Work) -> Spans:
    """Each step's stretch of real time: it lasts until the device has done what the step launched."""
    if steps.is_whole_trace:
        first, last = work.start.min(initial=steps.spans.start[0]), work.end.max(initial=steps.spans.end[0])
        return Spans(np.array([first]), np.array([last]))
    end = steps.spans.end.copy()
    np.maximum.at(end, work.step[work.step >= 0], work.end[work.step >= 0])
    ready = work.end[work.is_older].max(initial=0)
    end = np.maximum.accumulate(np.maximum(end, ready))
    return Spans(np.maximum(steps.spans.start, np.append(ready, end[:-1])), end)
