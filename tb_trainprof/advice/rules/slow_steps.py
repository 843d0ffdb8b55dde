"""Steps that take much longer than the others."""

import numpy as np

from tb_trainprof.advice import thresholds
from tb_trainprof.advice.rule import Advice, Case
from tb_trainprof.advice.rules import snippets, trainers
from tb_trainprof.events.arrays import Mask, among
from tb_trainprof.events.phase import Phase
from tb_trainprof.facts import GC_LABEL
from tb_trainprof.model.change import Change
from tb_trainprof.model.edits import Scale
from tb_trainprof.step.query import Query
from tb_trainprof.step.tables import slowdown
from tb_trainprof.summary import Link
from tb_trainprof.units import NS_PER_MS, format_ms

_PHASES: list[Phase] = [phase for phase in Phase if phase != Phase.EVALUATION]
_MODEL = (Phase.FORWARD, Phase.BACKWARD)


def _batch_growth(case: Case, steps: Mask) -> np.ndarray:
    """How many times the usual batch each step has, and at least 1: a longer batch is not a slow step."""
    analysis = case.analysis
    numbers = analysis.steps.numbers[steps].tolist()
    for counts in (analysis.facts.tokens, analysis.facts.samples):
        sizes = np.array([counts.get(number, 0) for number in numbers])
        if sizes.all():
            return np.asarray(np.maximum(1, sizes / np.median(sizes)))
    return np.ones(len(numbers))


def slow_step(case: Case) -> Advice | None:
    analysis, host = case.analysis, case.analysis.host
    trains = analysis.steps.spans.count_within(analysis.passes.start) > 0
    alike = analysis.counted & trains if trains.any() else analysis.counted  # not a validation batch
    steps = analysis.windows[alike]
    if len(steps) < thresholds.FEWEST_STEPS or not analysis.has_whole_step:
        return None
    unexplained = analysis.training_time - host.spans(host.named(f"^{GC_LABEL}$"))
    lengths = unexplained.time_within(steps.start, steps.end)
    usual = np.median(lengths)
    expected = usual * _batch_growth(case, alike)
    limit = np.maximum(thresholds.SLOW_STEP_FACTOR * expected, expected + thresholds.SLOW_STEP_EXCESS_NS)
    slow = lengths > limit
    if not slow.any():
        return None
    spans = [analysis.attribution.phases.where(phase) & unexplained for phase in _PHASES]
    times = np.array([phase.time_within(steps.start, steps.end) for phase in spans])
    excess = times - np.median(times, axis=1, keepdims=True)
    phase = _PHASES[excess[:, slow].sum(axis=1).argmax()]
    recurs = slow[1:].sum() > 1  # the first may be warming up
    if recurs and phase in (Phase.DATA, Phase.OTHER):  # data_loading and python_overhead say more
        return None
    slowest = int(analysis.steps.numbers[alike][np.argmax(lengths * slow)])
    grown_most = slowdown(analysis, Query(step=slowest)).row(0, named=True)
    evidence = (
        f"Step {slowest} takes {format_ms(lengths[slow].max() / NS_PER_MS)}, against a median of "
        f"{format_ms(usual / NS_PER_MS)}. Slow steps are {slow.sum()} of {len(steps)}, and lose most in "
        f"`{phase.name.lower()}`. What grew most is `{grown_most['name']}`, by "
        f"{format_ms(grown_most['growth_ms'])}."
    )
    link = Link("steps", step=slowest)
    if not slow[1:].any():
        return Advice(
            title="The first recorded step is slow, probably from warming up",
            evidence=evidence,
            fix="Start recording later, so that it does not weigh on the means.",
            code=snippets.SCHEDULE.format(wait=5, warmup=3, active=5),
            link=link,
        )
    if not recurs:
        return Advice(
            title=f"Step {slowest} is much slower than the rest",
            evidence=evidence,
            fix="Look at what grew in it, and record more steps to see whether it comes back.",
            link=link,
        )
    # Only larger batches have a fix whose gain can be told. They make both passes slower.
    in_model = [_PHASES.index(phase) for phase in _MODEL]
    is_longer = excess > (thresholds.SLOW_STEP_FACTOR - 1) * (times - excess)
    grown = slow & is_longer[in_model].all(axis=0)
    if phase not in _MODEL or grown.sum() <= 1:
        return Advice(
            title="Some steps are much slower than the rest",
            evidence=evidence,
            fix="Compare one with a usual step in the timeline. Look for work that is done every few steps, "
            "and for other jobs or ranks that hold this one up.",
            link=link,
        )
    passes = analysis.attribution.phases.where(*_MODEL) & unexplained & steps[grown]
    share = float(excess[in_model][:, grown].sum()) / passes.total
    larger, work = np.flatnonzero(alike)[grown], analysis.work
    usual_passes = Scale(
        1 - share,
        analysis.host_phases.where(*_MODEL) & analysis.steps.spans[larger],
        work.rows[np.isin(work.step, larger) & among(work.owner, _MODEL)],
    )
    return Advice(
        title="Some steps are much slower than the rest",
        evidence=f"{evidence} Both passes grow, as they do with a larger batch.",
        fix="If one long sample sets a batch's padding, batch samples of similar length together. "
        "Capping the length works too, but drops the rest of each long sample.",
        in_trainers=trainers.SIMILAR_LENGTHS,
        link=link,
        # At worst the long batches hold no padding, and their work stays.
        change=Change(best=[usual_passes], likely=[usual_passes], worst=[]),
        at_most="medium",
    )
