"""The length of a steady step, unchanged or with edits."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import numpy as np

from tb_trainprof.events.arrays import Floats, Ints, Mask, among
from tb_trainprof.events.intervals import Spans, sorted_edges
from tb_trainprof.model.bounds import bound_shares, bounds_of_nodes
from tb_trainprof.model.change import Scenario
from tb_trainprof.model.dependencies import Dependencies
from tb_trainprof.model.edits import DropSyncs, Edit, ProfilerOff, Scale, UseWorkers
from tb_trainprof.model.graph import Graph
from tb_trainprof.model.overhead import recording_cost
from tb_trainprof.model.solver import LongestChain, Solver
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.summary import Replayed
from tb_trainprof.units import NS_PER_MS

# The device lags if it ends a step later than the host by this share of the step.
_LAG_SHARE = 0.01
# However many events a stretch holds, this share of it is taken to be the job's own.
_LEAST_OWN_SHARE = 0.2
# Of the usual cost of recording an event. Beyond the last, steps differ for other reasons.
_OVERHEAD_SCALES = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 8)


class SteadyGraph:
    """The steps that count, after a lead-in that leaves queues as the step before would."""

    def __init__(self, analysis: Analysis, steps: Mask | None = None) -> None:
        lead_in, measured = _laps(analysis, analysis.counted if steps is None else steps)
        self.graph = Graph(analysis, [lead_in, measured])
        self.solver = Solver(self.graph)
        self.steps = int(measured.sum())
        self.last_nodes = self.graph.last_nodes(1)
        # With no lead-in the step begins where its window does: when the device is done with older work.
        alone = self.graph.host_end <= analysis.windows.start[measured.argmax()]
        self.first_nodes = self.graph.last_nodes(0) if lead_in.any() else np.flatnonzero(alone)[-1:]
        self.recorded_ms = analysis.windows[measured].total / self.steps / NS_PER_MS

    @cached_property
    def unchanged_ms(self) -> float:
        return float(Replay(self).step_ms([()])[0])


def _laps(analysis: Analysis, chosen: Mask) -> tuple[Mask, Mask]:
    """The lead-in, and the steps that are measured."""
    markers, windows = analysis.steps.spans, analysis.windows
    steps, index = np.flatnonzero(chosen), np.arange(len(chosen))
    first, last = steps[[0, -1]]
    lags_before = windows.start[first] - markers.start[first] > _LAG_SHARE * windows.lengths[first]
    lags_after = windows.end[first] - markers.end[first] > _LAG_SHARE * windows.lengths[first]
    if lags_before != lags_after and (lags_after or len(steps) == 1):
        # The first step fills the device's queue or drains it, so it is no steady one, but a lead-in itself.
        lead_in = (index == first) & (len(steps) > 1)
        return lead_in, chosen & ~lead_in
    # Workers that are behind keep a rhythm of several steps.
    return chosen if analysis.cached(Dependencies).batches.is_late.any() else index == last, chosen


class Replay:
    """`edits` are all that its scenarios will use."""

    def __init__(self, steady: SteadyGraph, edits: Iterable[Edit] = ()) -> None:
        self._steady, self._graph = steady, steady.graph
        self.analysis = steady.graph.analysis
        self._known: dict[tuple[int, ...], tuple[Scenario, float]] = {}
        graph = self._graph
        touched = {id(spans): spans for edit in edits if len(spans := _host_time(edit))}
        edges = sorted_edges(graph.host_start, graph.host_end, *(spans.edges for spans in touched.values()))
        self._edges = edges
        self._masks = {key: (spans, spans.contains_sorted(edges[:-1])) for key, spans in touched.items()}
        self._first_piece, self._stop_piece = (
            edges.searchsorted(graph.host_start),
            edges.searchsorted(graph.host_end),
        )
        self._own_time = np.diff(edges) * ~graph.dependencies.waiting.contains_sorted(edges[:-1])
        tasks = graph.dependencies.tasks
        self._gaps: Floats = graph.dependencies.streams.gap[graph.task].astype(float)
        self._task_times: Floats = (tasks.end - tasks.start)[graph.task].astype(float)
        # Scenarios share most of their edits.
        self._without_profiler = cache(self._own_time_without)
        self._scaled_tasks = cache(self._tasks_in)
        self._dropped_edges = cache(lambda edit: among(graph.edges.sync, edit.calls))

    @cached_property
    def _recording_cost(self) -> Ints:
        return recording_cost(self.analysis, self._edges)

    @cached_property
    def _bounds(self) -> Ints:
        return bounds_of_nodes(self._graph)

    @property
    def unchanged_ms(self) -> float:
        return self._steady.unchanged_ms

    def step_ms(self, scenarios: Sequence[Scenario]) -> Floats:
        return np.array([self._step_ms(one) for one in scenarios], float)

    def _step_ms(self, scenario: Scenario) -> float:
        key = tuple(sorted(map(id, scenario)))  # The entry keeps these edits alive.
        if key not in self._known:
            first, last = self._steady.first_nodes, self._steady.last_nodes
            ends = self._steady.solver.end_times(
                self._durations(scenario), self._lags(scenario), np.append(first, last)
            )
            self._known[key] = (
                list(scenario),
                self._per_step(ends[len(first) :].max() - ends[: len(first)].max()),
            )
        return self._known[key][1]

    def explain(self, scenario: Scenario) -> tuple[float, dict[str, float]]:
        """The step's length, and how much of it each kind of limit has on the critical path."""
        graph = self._graph
        durations, lags = self._durations(scenario), self._lags(scenario)
        ends = self._steady.solver.end_times(durations, lags)
        last, since = self._steady.last_nodes, ends[self._steady.first_nodes].max()
        nodes, times = LongestChain(graph, ends, lags).leading_to(last[ends[last].argmax()], since)
        shares = bound_shares(self._bounds[nodes], np.diff(times), self._running(durations)[nodes])
        return self._per_step(ends[last].max() - since), {
            bound: self._per_step(ns) for bound, ns in shares.items()
        }

    def _running(self, durations: Floats) -> Floats:
        """Without the gap before each task."""
        graph, running = self._graph, durations.copy()
        running[graph.first_task : graph.first_batch] -= self._gaps
        return np.maximum(running, 0)

    def _per_step(self, ns: float) -> float:
        return float(ns) / self._steady.steps / NS_PER_MS

    def _durations(self, scenario: Scenario) -> Floats:
        return np.concatenate([self._host(scenario), self._tasks(scenario), self._batches(scenario)])

    def _host(self, scenario: Scenario) -> Floats:
        own = self._without_profiler(*(edit for edit in scenario if isinstance(edit, ProfilerOff))).copy()
        for edit in scenario:
            if len(spans := _host_time(edit)):
                factor = edit.factor if isinstance(edit, Scale) else 0
                np.multiply(own, factor, out=own, where=self._masks[id(spans)][1])
        so_far = np.zeros(len(own) + 1)
        np.cumsum(own, out=so_far[1:])
        return np.asarray(so_far.take(self._stop_piece) - so_far.take(self._first_piece))

    def _own_time_without(self, *recordings: ProfilerOff) -> Floats:
        own = self._own_time.astype(float)
        for edit in recordings:
            own = np.maximum(own - edit.scale * self._recording_cost, _LEAST_OWN_SHARE * own)
        return own

    def _tasks(self, scenario: Scenario) -> Floats:
        factor = np.ones(len(self._gaps))
        for edit in scenario:
            if isinstance(edit, Scale) and (len(edit.work) or len(edit.gloo)):
                factor[self._scaled_tasks(edit)] *= edit.factor
        return np.asarray(factor * self._task_times + (factor > 0) * self._gaps)

    def _tasks_in(self, edit: Scale) -> Ints:
        tasks = self._graph.dependencies.tasks
        chosen = among(tasks.work_row, edit.work) | among(tasks.gloo_row, edit.gloo)
        return np.flatnonzero(chosen[self._graph.task])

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

    def _lags(self, scenario: Scenario) -> Floats:
        lags = self._graph.edges.lag.astype(float)
        for edit in scenario:
            if isinstance(edit, DropSyncs):
                lags[self._dropped_edges(edit)] = -np.inf
        return lags


def replay_unchanged(analysis: Analysis) -> Replayed:
    steady = analysis.cached(SteadyGraph)
    return Replayed(steady.recorded_ms, steady.unchanged_ms)


def profiler_off(replay: Replay) -> ProfilerOff:
    """Scaled so that the replay gives the step that was timed without the profiler, if one was."""
    unrecorded_ms = replay.analysis.facts.unrecorded_step_ms
    if unrecorded_ms is None:
        return ProfilerOff(1)
    steps_ms = replay.step_ms([[ProfilerOff(scale)] for scale in _OVERHEAD_SCALES])
    if (
        steps_ms[0] - steps_ms[-1] < _LAG_SHARE * steps_ms[0]
    ):  # The host is not the limit, so its time does not tell.
        return ProfilerOff(1)
    return ProfilerOff(float(np.interp(-unrecorded_ms, -steps_ms, _OVERHEAD_SCALES)))


def _host_time(edit: Edit) -> Spans:
    if isinstance(edit, Scale):
        return edit.host
    return edit.calls if isinstance(edit, UseWorkers) else Spans.empty()
