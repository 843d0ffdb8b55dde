"""Some steps as chains of nodes with edges between them.

The host is one chain, since the training thread stands still while autograd's runs. Each stream is another,
and so are DataLoader's workers. A node starts when the one before it and the sources of its edges have ended.
"""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from tb_trainprof.events.arrays import NONE, Ints, Mask, take
from tb_trainprof.model.batches import loading_times
from tb_trainprof.model.dependencies import Dependencies
from tb_trainprof.step.analysis import Analysis


class Reason(IntEnum):
    """Why one node waits for another."""

    LAUNCH = 0
    STREAM_WAIT = 1
    HOST_WAIT = 2  # a blocking call, or a wait for gloo
    LAUNCH_QUEUE = 3
    BATCH = 4
    PREFETCH_QUEUE = 5


@dataclass(frozen=True)
class Edges:
    source: Ints
    target: Ints
    lag: Ints  # from the source's end to the target's earliest start
    reason: Ints
    sync: Ints  # the host row of the blocking call, or NONE


def _edges(reason: Reason, source: Ints, target: Ints, lag: Ints | int = 0, sync: Ints | int = NONE) -> Edges:
    columns = np.broadcast_arrays(source, target, lag, np.int8(reason), sync)
    kept = source >= 0
    return Edges(*(columns if kept.all() else (column[kept] for column in columns)))


class Graph:
    """The steps of each lap follow one another with no time between, and a step may be in several laps.

    Nodes are numbered by chain: the host's first, then the tasks by stream, then the batches.
    """

    def __init__(self, analysis: Analysis, laps: list[Mask]) -> None:
        self.analysis, self.dependencies = analysis, analysis.cached(Dependencies)
        tasks, batches = self.dependencies.tasks, self.dependencies.batches
        self._laps = [analysis.steps.spans[lap] for lap in laps]
        self._lap_start = np.cumsum([0, *(lap.total for lap in self._laps)])

        cuts = [tasks.issued, self.dependencies.waits.start, self.dependencies.waits.end, batches.calls.edges]
        cuts += [analysis.windows.start, analysis.host_phases.edges, analysis.thread.without_operators.edges]
        pieces = [lap.cut(np.concatenate(cuts)) for lap in self._laps]
        # The recorded time of each host node. The first has none: everything follows it.
        self.host_start: Ints = np.concatenate([[0], *(piece.start for piece in pieces)]).astype(np.int64)
        self.host_end: Ints = np.concatenate([[0], *(piece.end for piece in pieces)]).astype(np.int64)
        self._host_clock = np.cumsum(self.host_end - self.host_start)

        lap, task = self._in_laps([np.append(lap, False)[tasks.step] for lap in laps])
        order = np.argsort(tasks.stream[task], kind="stable")
        self.task: Ints = task[order]
        self.task_lap: Ints = lap[order]
        self._issued = self._clock(self.task_lap, tasks.issued[self.task])

        lap, self.batch = self._in_laps([lap.contains(batches.calls.start) for lap in self._laps])
        self._batch_taken = self._clock(lap, batches.calls.end[self.batch])
        self.loading: Ints = loading_times(
            self._batch_taken, batches.is_late[self.batch], batches.finds_none[self.batch], batches.depth
        )

        self.first_task = len(self.host_start)
        self.first_batch = self.first_task + len(self.task)
        self.size = self.first_batch + len(self.batch)
        streams = self.first_task + np.flatnonzero(np.diff(tasks.stream[self.task], prepend=NONE))
        self.chain_starts: Ints = np.unique([0, *streams, self.first_batch, self.size])[:-1]

        parts = [*self._device_edges(), self._wait_edges(), *self._batch_edges()]
        order = np.argsort(np.concatenate([part.target for part in parts]), kind="stable")
        columns = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Edges))
        self.edges = Edges(*(column.take(order) for column in columns))

    def last_nodes(self, lap: int) -> Ints:
        """A lap is over when these are: the host's last node of it, and each stream's last task so far."""
        so_far = np.flatnonzero(self.task_lap <= lap)
        streams = self.dependencies.tasks.stream[self.task[so_far]]
        last_tasks = so_far[np.diff(streams, append=NONE) != 0]
        return np.append(self._host_node(self._lap_start[lap + 1 : lap + 2]), self.first_task + last_tasks)

    def _in_laps(self, masks: list[Mask]) -> tuple[Ints, Ints]:
        lap, row = np.nonzero(np.stack(masks))
        return lap, row

    def _clock(self, lap: Ints, times: Ints) -> Ints:
        """Recorded times on a clock that runs through the laps."""
        clock = self._lap_start[lap]
        for n, steps in enumerate(self._laps):
            clock[lap == n] += steps.time_before(times[lap == n])
        return np.asarray(clock)

    def _host_node(self, clock: Ints) -> Ints:
        """The one that ends then."""
        return np.searchsorted(self._host_clock, clock)

    def _task_node(self, task: Ints, recorded: Ints, clock: Ints) -> Ints:
        """The task as many places back on its stream at `clock` as it was at the recorded time.

        So an edge into the step before leads to whichever step comes before in the graph.
        """
        tasks = self.dependencies.tasks
        stream, stride = tasks.stream[task], self._lap_start[-1] + 1
        back = np.maximum(tasks.last_issued(stream, recorded) - task, 0)
        streams = tasks.stream[self.task]
        found = np.searchsorted(streams * stride + self._issued, stream * stride + clock, "right") - 1 - back
        return np.where(take(streams, np.maximum(found, NONE), NONE) == stream, self.first_task + found, NONE)

    def _device_edges(self) -> list[Edges]:
        tasks, streams = self.dependencies.tasks, self.dependencies.streams
        nodes, launches = self.first_task + np.arange(len(self.task)), self._host_node(self._issued)
        edges = [_edges(Reason.LAUNCH, launches, nodes, streams.latency[self.task])]
        for lap in range(len(self._laps)):
            place = np.full(len(tasks), NONE)
            place[self.task[self.task_lap == lap]] = np.flatnonzero(self.task_lap == lap)
            here = place[streams.waiting] >= 0
            waiting = streams.waiting[here]
            awaited = self._task_node(
                streams.awaited[here], tasks.issued[waiting], self._issued[place[waiting]]
            )
            edges.append(_edges(Reason.STREAM_WAIT, awaited, nodes[place[waiting]]))

        queued = np.flatnonzero(~tasks.is_gloo[self.task])
        queued = queued[np.lexsort((tasks.start[self.task[queued]], launches[queued]))]
        older, newer = queued[: -self.dependencies.launch_queue], queued[self.dependencies.launch_queue :]
        apart = launches[older] < launches[newer]
        return [*edges, _edges(Reason.LAUNCH_QUEUE, nodes[older[apart]], launches[newer[apart]])]

    def _wait_edges(self) -> Edges:
        waits, tasks = self.dependencies.waits, self.dependencies.tasks
        lap, wait = self._in_laps([lap.contains(waits.end - 1) for lap in self._laps])
        task, end = waits.task[wait], waits.end[wait]
        clock = self._clock(lap, end)
        early = np.minimum(end - tasks.end[task], 0)  # the waiter woke before the task's recorded end
        source = self._task_node(task, end - 1, clock - 1)
        return _edges(Reason.HOST_WAIT, source, self._host_node(clock), early, waits.sync[wait])

    def _batch_edges(self) -> list[Edges]:
        nodes, taken = self.first_batch + np.arange(len(self.batch)), self._host_node(self._batch_taken)
        batches, depth = self.dependencies.batches, self.dependencies.batches.depth
        starts_workers = np.flatnonzero((batches.finds_none & ~batches.is_late)[self.batch[:-1]])
        return [
            _edges(Reason.PREFETCH_QUEUE, taken[starts_workers], nodes[starts_workers + 1]),
            _edges(Reason.BATCH, nodes, taken),
            _edges(Reason.PREFETCH_QUEUE, taken[:-depth], nodes[depth:]),
        ]
