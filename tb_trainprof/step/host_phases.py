"""The host's phase at every instant."""

import numpy as np

from tb_trainprof.events.arrays import Mask, among, take
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import NEVER, Piecewise, Spans, sorted_edges
from tb_trainprof.events.labels import INFERENCE_LABELS, PHASE_LABELS
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.forward import Claim, claims_of, spans_of
from tb_trainprof.step.thread import LONG_GAP_NS

_MODEL_PHASES = (Phase.FORWARD, Phase.EVALUATION)
# What a user's label takes over, besides what would be `other`.
_ALSO_CLAIMS = {
    Phase.DATA: [Phase.FORWARD],
    Phase.EVALUATION: [Phase.FORWARD, Phase.DATA],
    Phase.OPTIMIZER: [Phase.EVALUATION],
}


def host_phases(
    host: Host, passes: Spans, model_work: list[Claim], updates: Spans, no_phase: Spans
) -> Piecewise:
    """`updates` are those without a mark. `no_phase` is `other` unless a label claims it."""
    label_rows = _labels(host, trains=bool(len(passes)))
    waits = host.data_waits if len(passes) else host.loader_waits
    feeding = _feeds_evaluation(host, host.spans(label_rows[Phase.EVALUATION]), waits, passes, model_work)
    feeding &= ~_also_feeds_training(host, waits, passes)
    closures = label_rows[Phase.FORWARD] & host.inside(host.is_update)
    evaluation = spans_of([claim for claim in model_work if claim.phase == Phase.EVALUATION]) | waits[feeding]
    evaluation = Spans.union(evaluation.start, evaluation.end, bridge=LONG_GAP_NS)
    copies = spans_of([claim for claim in model_work if claim.phase == Phase.DATA]) - evaluation
    marked_updates = host.spans((host.is_update | host.is_zero_grad) & host.on_training_threads)
    claims = [
        *(claim for claim in model_work if claim.phase in (Phase.FORWARD, Phase.OTHER)),
        *claims_of(evaluation, Phase.EVALUATION),
        *claims_of(copies | (host.loader_waits - waits[feeding]), Phase.DATA),
        *claims_of(host.spans(closures), Phase.FORWARD),
        *claims_of(passes, Phase.BACKWARD),
        *claims_of(marked_updates | updates, Phase.OPTIMIZER),
        *claims_of(no_phase, Phase.OTHER),
    ]
    labels = [
        Claim(host.start[row], host.end[row], phase)
        for phase, rows in label_rows.items()
        for row in np.flatnonzero(rows)
    ]
    edges = sorted_edges(np.array([0, *(time for c in claims + labels for time in (c.start, c.end))]))
    phases = _paint(claims, edges)
    labelled = _paint(labels, edges)
    # A pause in which no operator runs is forward only for want of better evidence.
    pauses = spans_of([claim for claim in model_work if claim.guessed and claim.phase == Phase.FORWARD])
    claimed = (phases == Phase.OTHER) | pauses.contains(edges[:-1]) & (labelled != Phase.OTHER)
    for phase, weaker in _ALSO_CLAIMS.items():
        claimed |= (labelled == phase) & among(phases, weaker)
    return Piecewise(edges, np.where(claimed, labelled, phases), Phase.OTHER).merged()


def _labels(host: Host, trains: bool) -> dict[Phase, Mask]:
    labels = {phase: host.labels_of(phase) for phase in PHASE_LABELS}
    if not trains:
        for phase, pattern in INFERENCE_LABELS.items():
            rows = host.is_label & host.on_main & host.named(pattern)
            labels[phase] = labels[phase] | rows
            labels[Phase.EVALUATION] = labels[Phase.EVALUATION] & ~rows
    return labels


def _paint(claims: list[Claim], edges: np.ndarray) -> np.ndarray:
    """Long ranges first, so that the inner one wins."""
    phases = np.full(len(edges) - 1, Phase.OTHER.value)
    for claim in sorted(claims, key=lambda claim: (claim.start - claim.end, -claim.phase)):
        first, stop = np.searchsorted(edges, [claim.start, claim.end])
        phases[first:stop] = claim.phase
    return phases


def _feeds_evaluation(
    host: Host, labelled: Spans, waits: Spans, passes: Spans, model_work: list[Claim]
) -> Mask:
    """A wait belongs to the work that follows it; the one that finds the loader empty, to the work before."""
    work = [(claim.start, claim.phase) for claim in model_work if claim.phase in _MODEL_PHASES]
    work += [(start, Phase.EVALUATION) for start in labelled.start]
    work += [(start, Phase.BACKWARD) for start in passes.start]
    starts, phases = np.array(sorted(work), np.int64).reshape(-1, 2).T
    following = np.searchsorted(starts, waits.end)
    after_evaluation = take(phases, following - 1, Phase.OTHER) == Phase.EVALUATION
    # Under accumulation several batches may be fetched in a row. Only the first such wait can be the empty
    # one, and not even that if evaluation's own waits were inside its label.
    is_first = np.diff(following, prepend=-1) != 0
    follows_label = take(labelled.contains(waits.start), np.arange(len(waits)) - 1, False)
    comes_empty = (np.diff(following, append=-1) == 0) & is_first & ~follows_label
    # Nor one in a later step: that fetches the step's batch, and the next wait moves it to the device.
    markers = np.sort(host.start[host.is_marker & host.on_main])
    before = take(starts, following - 1, 0)
    comes_empty &= np.searchsorted(markers, waits.start, "right") == np.searchsorted(markers, before, "right")
    feeds = take(phases, following, Phase.OTHER) == Phase.EVALUATION
    return np.asarray(feeds | (after_evaluation & (comes_empty | (following == len(starts)))))


def _also_feeds_training(host: Host, waits: Spans, passes: Spans) -> Mask:
    """The only wait before a step's backward pass brings its batch, even if evaluation comes in between."""
    next_pass = np.searchsorted(passes.start, waits.end)
    is_alone = np.bincount(next_pass)[next_pass] == 1
    markers = np.sort(host.start[host.is_marker & host.on_main])
    step_end = take(markers, np.searchsorted(markers, waits.end), NEVER)
    in_label = host.spans(host.labels_of(Phase.EVALUATION)).contains(waits.start)
    return np.asarray(is_alone & (take(passes.start, next_pass, NEVER) < step_end) & ~in_label)
