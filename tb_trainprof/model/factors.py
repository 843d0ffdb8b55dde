"""A user's what-if, as edits of the graph."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from polars.exceptions import ComputeError

from tb_trainprof.errors import TrainprofError
from tb_trainprof.events.arrays import NONE, Mask, among, take
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.phase import Phase
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.model.edits import DropSyncs, Edit, Scale
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.summary import PHASES
from tb_trainprof.units import format_names

_LARGEST_FACTOR = 1e6

Pairs = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Factors:
    """Each multiplies durations. What several match takes their product."""

    phase: Pairs = ()
    kernel: Pairs = ()
    operator: Pairs = ()
    module: Pairs = ()
    host: float = 1
    communication: float = 1
    without_syncs: bool = False
    balanced: bool = False
    like_peers: tuple[int, ...] = ()  # ranks

    def __post_init__(self) -> None:
        for phase, _ in self.phase:
            if phase not in PHASES:
                raise TrainprofError(f"there is no phase {phase!r}; the phases are {', '.join(PHASES)}")

    @property
    def needs_events(self) -> bool:
        """Summaries cannot tell what these change: it takes one rank's trace."""
        return bool(self.kernel or self.operator or self.module or self.host != 1 or self.without_syncs)

    @property
    def needs_run(self) -> bool:
        return self.balanced or bool(self.like_peers)


def read_factor(value: object) -> float:
    try:
        factor = float(str(value))
    except ValueError:
        factor = math.nan
    if not 0 <= factor <= _LARGEST_FACTOR:
        raise TrainprofError(
            f"{value!r} is not a factor: give a number from 0 to {_LARGEST_FACTOR:,.0f}, such as 0.5"
        )
    return factor


def read_pairs(pairs: Mapping[str, float] | Sequence[str]) -> Pairs:
    """From a mapping, or from texts such as `forward=0.5`."""
    if isinstance(pairs, Mapping):
        return tuple((name, read_factor(factor)) for name, factor in pairs.items())
    for text in pairs:
        if not text.rpartition("=")[0]:
            raise TrainprofError(f"{text!r} needs a name and a factor, as in NAME=0.5")
    return tuple((name, read_factor(factor)) for name, _, factor in (text.rpartition("=") for text in pairs))


def edits_of(analysis: Analysis, factors: Factors) -> Iterator[Edit]:
    host, work = analysis.host, analysis.work
    for name, factor in factors.phase:
        yield _phase(analysis, Phase(PHASES.index(name)), factor)
    for pattern, factor in factors.kernel:
        if not len(work):
            raise TrainprofError(
                f"no kernel matches {pattern!r}: the trace has none. On a CPU, scale operators"
            )
        yield Scale(factor, work=work.rows[_matching(work, pattern, work.rows >= 0, "kernel")])
    for pattern, factor in factors.operator:
        rows = _matching(host, pattern, ~host.is_runtime & ~host.is_marker, "operator or label")
        yield scale_calls(analysis, rows, factor)
    for path, factor in factors.module:
        yield _module(analysis, path, factor)
    yield Scale(factors.host, host=analysis.steps.spans)
    yield _phase(analysis, Phase.COMMUNICATION, factors.communication)
    if factors.without_syncs:
        yield DropSyncs(host.rows[host.is_runtime])


def scale_calls(analysis: Analysis, rows: Mask, factor: float) -> Scale:
    """These host ranges, with all that they launch or wait for in a DataLoader."""
    host, gloo = analysis.host, analysis.gloo
    within, time = host.within(rows), host.spans(rows & host.on_training_threads)
    launched = analysis.work.rows[take(within, analysis.work.launch, False)]
    return Scale(factor, time, launched, gloo.ranges[within[gloo.sites] | within[gloo.ranges]], workers=time)


def _phase(analysis: Analysis, phase: Phase, factor: float) -> Scale:
    work = analysis.work.rows[analysis.work.owner == phase]
    if phase == Phase.COMMUNICATION:
        return Scale(factor, work=work, gloo=analysis.gloo.ranges)
    time = analysis.host_phases.where(phase)
    if phase == Phase.OTHER:  # it is also what lies before and after all other phases
        time = analysis.steps.spans - analysis.host_phases.where(*(set(Phase) - {phase}))
    return Scale(factor, time, work, workers=time)


def _matching(ranges: Ranges, pattern: str, candidates: Mask, noun: str) -> Mask:
    try:
        rows = ranges.names.searched_for(pattern) & candidates
    except ComputeError as error:
        raise TrainprofError(f"{pattern!r} is not a regular expression that can be used here") from error
    if not rows.any():
        raise TrainprofError(f"no {noun} matches {pattern!r}")
    return rows


def _module(analysis: Analysis, path: str, factor: float) -> Scale:
    """Forward and backward. The path of a `ModuleList` stands for its members, and `*` for any text."""
    modules, host, work = analysis.modules, analysis.host, analysis.work
    known = list(dict.fromkeys(module.name for module in modules.tree))
    names = [name for name in known if name == path or fnmatchcase(name, path) or name.startswith(f"{path}.")]
    if not names:
        hint = f"there are {format_names(known)}" if known else "record with model= or with_stack=True"
        raise TrainprofError(f"no module matches {path!r}; {hint}")
    within = np.logical_or.reduce([modules.owners_within(name) for name in names])
    on_training_thread = among(modules.track, host.track[host.on_training_threads])
    time: Spans = modules.spans(take(within, modules.owner, False) & on_training_thread)
    owner = modules.owner_at(take(host.track, work.launch, NONE), work.launch_time)
    return Scale(factor, time, work.rows[take(within, owner, False) & ~work.is_collective])
