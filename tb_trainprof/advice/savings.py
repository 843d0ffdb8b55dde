"""What each change saves, in the order in which to make them. Overlapping changes count once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from tb_trainprof.advice.rule import Advice, Case
from tb_trainprof.advice.thresholds import SMALLEST_SHARE
from tb_trainprof.events.arrays import Floats
from tb_trainprof.events.phase import Phase
from tb_trainprof.model.change import Change
from tb_trainprof.model.edits import Edit
from tb_trainprof.model.replay import Replay, SteadyGraph, profiler_off
from tb_trainprof.step.analysis import Analysis

_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Saving:
    """Per step, after the changes before it, and as if the profiler were off."""

    least_ms: float
    likely_ms: float
    most_ms: float
    alone_ms: float
    profiled_ms: float  # alone, with the profiler on
    step_ms: float  # as recorded
    replay_error: float
    bound_after: str | None  # None if it is no part of the plan

    @classmethod
    def measured(cls, least_ms: float, likely_ms: float, step_ms: float, error: float = 0) -> "Saving":
        """From all ranks, and so no part of a trace's plan."""
        return cls(least_ms, likely_ms, likely_ms, likely_ms, likely_ms, step_ms, error, None)

    def widened(self, share: float) -> "Saving":
        """What a fix removes takes a little more or less in the next run."""
        most_ms = max(min(self.most_ms * (1 + share), self.step_ms), self.most_ms)
        return replace(self, least_ms=self.least_ms * max(1 - share, 0), most_ms=most_ms)


def estimate_savings(case: Case, advice: Mapping[str, Advice]) -> dict[str, Saving]:
    """Changes that would save next to nothing, alone or after all others, are left out."""
    analysis = case.analysis
    savings: dict[str, Saving] = {}
    trains = analysis.steps.spans.count_within(analysis.passes.start) > 0
    for rule, one in advice.items():
        if one.change and one.with_partial_steps:
            steady = SteadyGraph(analysis, analysis.counted | trains)
            if saving := _in_order(steady, {rule: one.change}, general=set()).get(rule):
                savings[rule] = replace(saving, bound_after=None)
    general = {rule for rule, one in advice.items() if one.is_general}
    savings |= _in_order(analysis.cached(SteadyGraph), trusted_changes(case, advice), general)
    jitter = _jitter(analysis) if savings else 0
    return {rule: saving.widened(jitter) for rule, saving in savings.items()}


def _jitter(analysis: Analysis) -> float:
    """By what share the same passes vary from step to step: two standard deviations, ignoring outliers."""
    steps = analysis.windows[analysis.counted]
    passes = analysis.attribution.phases.where(Phase.FORWARD, Phase.BACKWARD).time_within(
        steps.start, steps.end
    )
    typical = np.median(passes)
    return float(2 * _MAD_TO_SIGMA * np.median(abs(passes - typical)) / typical) if typical else 0


def trusted_changes(case: Case, advice: Mapping[str, Advice]) -> dict[str, Change]:
    """The changes to the steps that count, without the time that rests on a guess."""
    changes = {rule: one.change for rule, one in advice.items() if one.change and not one.with_partial_steps}
    if not case.analysis.has_whole_step:
        return {}
    if not len(case.doubtful):
        return changes
    return {rule: change.outside(case.doubtful) for rule, change in changes.items()}


def _in_order(steady: SteadyGraph, changes: dict[str, Change], general: set[str]) -> dict[str, Saving]:
    """Each time the change that saves most. A general one waits for those whose gain it would take."""
    if not changes or not steady.recorded_ms:
        return {}
    replay = Replay(steady, [edit for change in changes.values() for edit in change.edits])
    made: list[Edit] = [profiler_off(replay)]

    def after(*groups: Iterable[str]) -> Floats:
        """The step with the changes that are made, and those of each group of rules."""
        added = ([edit for rule in group for edit in changes[rule].likely] for group in groups)
        return replay.step_ms([[*made, *edits] for edits in added])

    def saved_last(rules: list[str]) -> dict[str, float]:
        together, *without = after(rules, *([other for other in rules if other != rule] for rule in rules))
        return dict(zip(rules, np.subtract(without, together), strict=True))

    step_ms, *singly = after([], *([rule] for rule in changes))
    alone = dict(zip(changes, np.subtract(step_ms, singly), strict=True))
    smallest_ms = SMALLEST_SHARE * steady.recorded_ms
    gains = [alone, saved_last(list(changes))]
    if general & set(changes):
        gains.append(saved_last([rule for rule in changes if rule not in general]))
    open_rules = [rule for rule in changes if max(gain.get(rule, 0) for gain in gains) > smallest_ms]
    profiled_steps = replay.step_ms([changes[rule].likely for rule in open_rules])
    profiled = dict(zip(open_rules, profiled_steps, strict=True))

    def next_rule() -> str:
        now = after(*([rule] for rule in open_rules))
        best = open_rules[int(now.argmin())]
        if best not in general:
            return best
        then = after(*(dict.fromkeys([best, rule]) for rule in open_rules))
        lost_ms = (step_ms - now) - (now.min() - then)
        goes_first = (lost_ms > smallest_ms) & ~np.isin(open_rules, list(general))
        return open_rules[int(np.where(goes_first, now, np.inf).argmin())] if goes_first.any() else best

    savings = {}
    while open_rules:
        open_rules.remove(rule := next_rule())
        change = changes[rule]
        worst, best = replay.step_ms([[*made, *change.worst], [*made, *change.best]])
        made += change.likely
        shorter, bounds = replay.explain(made)
        least_ms, likely_ms, most_ms = (max(float(step_ms - ms), 0) for ms in (worst, shorter, best))
        savings[rule] = Saving(
            least_ms=min(least_ms, likely_ms),
            likely_ms=likely_ms,
            most_ms=max(most_ms, likely_ms),
            alone_ms=float(alone[rule]),
            profiled_ms=replay.unchanged_ms - float(profiled[rule]),
            step_ms=steady.recorded_ms,
            replay_error=replay.unchanged_ms / steady.recorded_ms - 1,
            bound_after=max(bounds, key=bounds.__getitem__),
        )
        step_ms = shorter
    # A trifle is worth a step of the plan only if it lets a later fix pay.
    for rule in takewhile(lambda rule: savings[rule].likely_ms < smallest_ms, list(savings)[::-1]):
        savings[rule] = replace(savings[rule], bound_after=None)
    return savings
