"""The chain of host code, kernels and loading that sets the length of each recorded step."""

from functools import cached_property

import numpy as np

from tb_trainprof.events.arrays import NONE, Floats, Ints, Mask, among, take
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.phase import Phase
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.model.bounds import GPU, LAUNCH, bounds_of_nodes
from tb_trainprof.model.graph import Graph
from tb_trainprof.model.solver import LongestChain
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.summary import BOUNDS


class CriticalPath:
    """Arrays follow `pieces`, which fill the steps' windows.

    A piece is the host's own time (`on_host`), or belongs to a row of device work or a gloo range, or else is
    a DataLoader worker's. It is `starting` while that work is free to run and has not begun.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        graph = Graph(analysis, [np.ones(len(analysis.windows), bool)])
        tasks = graph.dependencies.tasks
        task_of_node = np.concatenate(
            [np.full(graph.first_task, NONE), graph.task, np.full(len(graph.batch), NONE)]
        )
        nodes, stretches = _chain(analysis, graph)
        self.pieces: Spans = analysis.windows.cut(
            np.append(stretches.edges, take(tasks.start, task_of_node[nodes], 0))
        )
        node = nodes[stretches.index_at(self.pieces.start)]
        task = task_of_node[node]

        self.on_host: Mask = node < graph.first_task
        self.work_row: Ints = take(tasks.work_row, task, NONE)
        self.gloo_row: Ints = take(tasks.gloo_row, task, NONE)
        self.starting: Mask = self.pieces.start < take(tasks.start, task, 0)
        self.phase: Ints = np.where(
            self.on_host, analysis.host_phases.at(self.pieces.start), take(tasks.owner, task, Phase.DATA)
        )
        bound = bounds_of_nodes(graph)[node]
        self.bound: Ints = np.where(self.starting & (bound == GPU), LAUNCH, bound)  # an index of BOUNDS

    @cached_property
    def host_time(self) -> Spans:
        return self.pieces[self.on_host]

    @cached_property
    def of_work(self) -> Ints:
        """For each row of device work, how long it runs on the path."""
        times = np.zeros(len(self._analysis.work) + 1, np.int64)
        np.add.at(times, self.work_row, self.pieces.lengths * ~self.starting)
        return times[:-1]

    def self_time(self, ranges: Ranges) -> Ints:
        """For each range of a host thread, its time on the path outside the ranges within it."""
        host = self._analysis.host
        on_autograd = host.on_training_threads & ~host.on_main
        of_main = self.host_time - host.spans(on_autograd)
        totals = np.select(
            [ranges.track == host.main_track, among(ranges.track, host.track[on_autograd])],
            [time.time_within(ranges.start, ranges.end) for time in (of_main, self.host_time)],
        )
        return ranges.own_share(totals)

    def by_bound(self, within: Spans) -> dict[str, int]:
        times = np.bincount(self.bound, within.time_within(self.pieces.start, self.pieces.end), len(BOUNDS))
        return {bound: int(ns) for bound, ns in zip(BOUNDS, times, strict=True)}


def _chain(analysis: Analysis, graph: Graph) -> tuple[Ints, Spans]:
    """The nodes on the path, and the time of each. One path runs through all steps: kernels that end a step
    while the next one already waits for data set no length.
    """
    windows, ends = analysis.windows, _recorded_ends(graph)
    last = graph.last_nodes(0)
    chain = LongestChain(graph, ends, np.zeros(len(graph.edges.source)))
    nodes, times = chain.leading_to(last[ends[last].argmax()], windows.start[0])
    nodes = nodes if len(nodes) else last[:1]
    edges = np.append(np.minimum(times[: len(nodes)], windows.end[-1]), windows.end[-1]).astype(np.int64)
    lasts = np.diff(edges) > 0
    return nodes[lasts], Spans(edges[:-1], edges[1:])[lasts]


def _recorded_ends(graph: Graph) -> Floats:
    tasks, batches = graph.dependencies.tasks, graph.dependencies.batches
    taken = batches.calls.end[graph.batch]
    asked = np.append(np.zeros(batches.depth), taken)[: len(taken)]
    ready = np.maximum.accumulate(np.where(batches.is_late[graph.batch], taken, asked))
    return np.concatenate([graph.host_end, tasks.end[graph.task], ready]).astype(float)
