"""Which part of a trace a table is about."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import polars.selectors as cs

from tb_trainprof.errors import TrainprofError
from tb_trainprof.events.arrays import Ints, Mask
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.summary import PHASES


@dataclass(frozen=True)
class Query:
    """With nothing set it is the whole trace."""

    step: int | None = None
    per_step: bool = False  # without `step`: only the steps that count, for `per_step_means`
    phase: str | None = None
    module: str | None = None  # with all that is within it
    operator: str | None = None  # with all that it calls
    by: str | None = None  # the grouping, for tables that have several
    device: str | None = None  # for memory tables
    at_ms: float | None = None  # for the table `memory`, in place of the peak
    peak_tflops: float | None = None  # for efficiency tables, in place of the device's listed peaks
    peak_gb_per_s: float | None = None


class Selection:
    """A query applied to a trace."""

    def __init__(self, analysis: Analysis, query: Query) -> None:
        self._analysis, self._query = analysis, query
        check_phase(query)
        self.phase = None if query.phase is None else Phase(PHASES.index(query.phase))
        self.step_index = None if query.step is None else step_index(analysis, query.step)
        self._steps: Mask | None = analysis.counted if query.per_step else None
        if self.step_index is not None:
            self._steps = np.arange(len(analysis.windows)) == self.step_index

    @property
    def windows(self) -> Spans:
        return self._analysis.windows if self._steps is None else self._analysis.windows[self._steps]

    def covers(self, steps: Ints, phases: Ints) -> Mask:
        """For anything that has a step's index and a phase."""
        chosen = np.ones(len(steps), bool)
        if self._steps is not None:
            chosen &= np.append(self._steps, False)[steps]
        if self.phase is not None:
            chosen &= phases == self.phase
        return chosen

    @property
    def host_rows(self) -> Mask:
        calls = self._analysis.calls
        return self.covers(calls.step, calls.phase) & self._within()

    @property
    def work_rows(self) -> Mask:
        work = self._analysis.work
        unnarrowed = self._query.module is None and self._query.operator is None
        within: Mask = np.append(self._within(), unnarrowed)[work.launch]
        return self.covers(work.step, work.owner) & within

    @property
    def time(self) -> Spans:
        """The chosen windows, narrowed to the time that the chosen phase owns."""
        if self.phase is None:
            return self.windows
        return self.windows & self._analysis.attribution.phases.where(self.phase)

    @property
    def host_time(self) -> Spans | None:
        """When the training thread was in the chosen step and phase; None if neither is chosen."""
        steps = self._analysis.steps.spans
        step = None if self._steps is None else steps[self._steps]
        if self.phase is None:
            return step
        return (steps if step is None else step) & self._analysis.host_phases.where(self.phase)

    def _within(self) -> Mask:
        host, query = self._analysis.host, self._query
        within = np.ones(len(host), bool)
        if query.operator is not None:
            within &= host.within((host.table["name"] == query.operator).to_numpy())
        if query.module is not None:
            within &= self._analysis.modules.host_rows_within(query.module)
        return within


def per_step_means(table: pl.DataFrame, analysis: Analysis, query: Query) -> pl.DataFrame:
    """Divides the columns that are sums over the steps."""
    if not query.per_step or query.step is not None or "step" in table.columns:
        return table
    sums = cs.matches(r"_ms$|^(calls|gaps|launches|flops|(allocated|kept|total|moved)_bytes)$")
    no_sums = cs.matches(r"^(longest|mean|min|max|delay)_|median")
    return table.with_columns((sums - no_sums) / max(int(analysis.counted.sum()), 1))


def check_phase(query: Query) -> None:
    if query.phase is not None and query.phase not in PHASES:
        raise TrainprofError(f"there is no phase {query.phase!r}; there are {', '.join(PHASES)}")


def grouping(query: Query, *choices: str) -> str:
    """The query's `by`, which must be one of the choices. The first is the default."""
    if query.by is not None and query.by not in choices:
        raise TrainprofError(f"this table has no grouping {query.by!r}; it has {', '.join(choices)}")
    return query.by or choices[0]


def step_index(analysis: Analysis, number: int) -> int:
    numbers = analysis.steps.numbers
    if number not in numbers:
        raise TrainprofError(f"there is no step {number}; steps go from {numbers[0]} to {numbers[-1]}")
    return int(np.flatnonzero(numbers == number)[0])
