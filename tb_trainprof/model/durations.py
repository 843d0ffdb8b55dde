"""How long each node of a graph takes in a scenario, and which of its edges hold."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from tb_trainprof.events.arrays import Floats, Ints, among
from tb_trainprof.events.intervals import Spans, sorted_edges
from tb_trainprof.model.change import Scenario
from tb_trainprof.model.edits import DropSyncs, Edit, ProfilerOff, Scale, UseWorkers
from tb_trainprof.model.graph import Graph
from tb_trainprof.model.overhead import recording_cost

# However many events a stretch holds, this share of it is taken to be the job's own.
_LEAST_OWN_SHARE = 0.2


class Durations:
    """`edits` are all that its scenarios will use. What each of them touches is found once."""

    def __init__(self, graph: Graph, edits: Iterable[Edit]) -> None:
        self._graph, tasks = graph, graph.dependencies.tasks
        # The host's time is cut into pieces that an edit touches whole or not at all.
        touched = {id(spans): spans for edit in edits if len(spans := _host_time(edit))}
        self._cuts = sorted_edges(graph.host_start, graph.host_end, *(one.edges for one in touched.values()))
        starts = self._cuts[:-1]
        self._masks = {key: (spans, spans.contains_sorted(starts)) for key, spans in touched.items()}
        self._first_piece = self._cuts.searchsorted(graph.host_start)
        self._stop_piece = self._cuts.searchsorted(graph.host_end)
        own_time = np.diff(self._cuts) * ~graph.dependencies.waiting.contains_sorted(starts)
        self._own_times: dict[ProfilerOff | None, Floats] = {None: own_time.astype(float)}
        self.gaps: Floats = graph.dependencies.streams.gap[graph.task].astype(float)  # before each task
        self._task_times: Floats = (tasks.end - tasks.start)[graph.task].astype(float)
        self._scaled_tasks: dict[Scale, Ints] = {}

    def of_nodes(self, scenario: Scenario) -> Floats:
        return np.concatenate([self._host(scenario), self._tasks(scenario), self._batches(scenario)])

    def lags(self, scenario: Scenario) -> Floats:
        edges = self._graph.edges
        lags = edges.lag.astype(float)
        for edit in scenario:
            if isinstance(edit, DropSyncs):
                lags[among(edges.sync, edit.calls)] = -np.inf
        return lags

    def _host(self, scenario: Scenario) -> Floats:
        own = self._own_time(next((edit for edit in scenario if isinstance(edit, ProfilerOff)), None)).copy()
        for edit in scenario:
            if len(spans := _host_time(edit)):
                factor = edit.factor if isinstance(edit, Scale) else 0
                np.multiply(own, factor, out=own, where=self._masks[id(spans)][1])
        so_far = np.zeros(len(own) + 1)
        np.cumsum(own, out=so_far[1:])
        return np.asarray(so_far.take(self._stop_piece) - so_far.take(self._first_piece))

    def _own_time(self, edit: ProfilerOff | None) -> Floats:
        if edit and edit not in self._own_times:
            own = self._own_times[None]
            less = np.maximum(own - edit.scale * self._recording_cost, _LEAST_OWN_SHARE * own)
            self._own_times = {None: own, edit: less}  # A plan keeps to one scale.
        return self._own_times[edit]

    @cached_property
    def _recording_cost(self) -> Ints:
        return recording_cost(self._graph.analysis, self._cuts)

    def _tasks(self, scenario: Scenario) -> Floats:
        factor = np.ones(len(self.gaps))
        for edit in scenario:
            if isinstance(edit, Scale) and (len(edit.work) or len(edit.gloo)):
                factor[self._tasks_in(edit)] *= edit.factor
        return np.asarray(factor * self._task_times + (factor > 0) * self.gaps)

    def _tasks_in(self, edit: Scale) -> Ints:
        if edit not in self._scaled_tasks:
            tasks = self._graph.dependencies.tasks
            chosen = among(tasks.work_row, edit.work) | among(tasks.gloo_row, edit.gloo)
            self._scaled_tasks[edit] = np.flatnonzero(chosen[self._graph.task])
        return self._scaled_tasks[edit]

    def _batches(self, scenario: Scenario) -> Floats:
        graph, calls = self._graph, self._graph.dependencies.batches.calls
        start, end = calls.start[graph.batch], calls.end[graph.batch]
        loading = graph.loading.astype(float)
        for edit in scenario:
            if isinstance(edit, UseWorkers):
                loading += edit.calls.time_within(start, end) / edit.workers
        for edit in scenario:
            if isinstance(edit, Scale):
                loading[edit.workers.time_within(start, end) > 0] *= edit.factor
        return loading


def _host_time(edit: Edit) -> Spans:
    if isinstance(edit, Scale):
        return edit.host
    return edit.calls if isinstance(edit, UseWorkers) else Spans.empty()
