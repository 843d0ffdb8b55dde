"""The length of a steady step, unchanged or with edits."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tb_trainprof.events.arrays import Floats, Ints, Mask
from tb_trainprof.model.bounds import bound_shares, bounds_of_nodes
from tb_trainprof.model.change import Scenario
from tb_trainprof.model.dependencies import Dependencies
from tb_trainprof.model.durations import Durations
from tb_trainprof.model.edits import Edit, ProfilerOff
from tb_trainprof.model.graph import Graph
from tb_trainprof.model.solver import LongestChain, Solver
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.summary import Replayed
from tb_trainprof.units import NS_PER_MS

# The device lags if it ends a step later than the host by this share of the step.
_LAG_SHARE = 0.01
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
        self._durations = Durations(steady.graph, edits)
        self._known: dict[tuple[int, ...], tuple[Scenario, float]] = {}

    @property
    def unchanged_ms(self) -> float:
        return self._steady.unchanged_ms

    def step_ms(self, scenarios: Sequence[Scenario]) -> Floats:
        return np.array([self._step_ms(one) for one in scenarios], float)

    def _step_ms(self, scenario: Scenario) -> float:
        key = tuple(sorted(map(id, scenario)))  # The entry keeps these edits alive.
        if key not in self._known:
            first, last = self._steady.first_nodes, self._steady.last_nodes
            durations, lags = self._durations.of_nodes(scenario), self._durations.lags(scenario)
            ends = self._steady.solver.end_times(durations, lags, np.append(first, last))
            began, ended = ends[: len(first)].max(), ends[len(first) :].max()
            self._known[key] = list(scenario), self._per_step(ended - began)
        return self._known[key][1]

    def explain(self, scenario: Scenario) -> tuple[float, dict[str, float]]:
        """The step's length, and how much of it each kind of limit has on the critical path."""
        graph, last = self._graph, self._steady.last_nodes
        durations, lags = self._durations.of_nodes(scenario), self._durations.lags(scenario)
        ends = self._steady.solver.end_times(durations, lags)
        since = ends[self._steady.first_nodes].max()
        nodes, times = LongestChain(graph, ends, lags).leading_to(last[ends[last].argmax()], since)
        durations[graph.first_task : graph.first_batch] -= self._durations.gaps
        shares = bound_shares(self._bounds[nodes], np.diff(times), np.maximum(durations[nodes], 0))
        per_step = {bound: self._per_step(ns) for bound, ns in shares.items()}
        return self._per_step(ends[last].max() - since), per_step

    @cached_property
    def _bounds(self) -> Ints:
        return bounds_of_nodes(self._graph)

    def _per_step(self, ns: float) -> float:
        return float(ns) / self._steady.steps / NS_PER_MS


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
