"""Checkpoints that the loop waits for."""

import numpy as np

from tb_trainprof.advice import assumptions, thresholds
from tb_trainprof.advice.rule import Advice, Case, moment
from tb_trainprof.advice.rules import snippets, trainers
from tb_trainprof.events.arrays import take
from tb_trainprof.events.intervals import NEVER, Spans
from tb_trainprof.events.phase import Phase
from tb_trainprof.facts import GC_LABEL
from tb_trainprof.model.change import Change
from tb_trainprof.model.edits import Scale
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import names
from tb_trainprof.units import NS_PER_MS, format_ms

_LABEL = r"(?i)checkpoint|ckpt|^sav(e|ing)([\W_]*(model|weights|state.*))?$"
_FRAME = r"(torch/serialization|checkpoint/state_dict_saver|safetensors/torch)\.py\(\d+\): save(_file)?$"
# A save runs no other operators than these, which bring each storage to the CPU.
_WHILE_SAVING = r"^(aten::)?(detach|to|copy_|empty|set_|is_pinned|view|lift_fresh)$"
# `async_save` and `copy.deepcopy` start each tensor's copy with this.
_STAGING = "^aten::new_empty$"


def blocking_save(case: Case) -> Advice | None:
    analysis = case.analysis
    saves, writing = analysis.cached(find_saves), _writing(analysis)
    saves = saves[analysis.steps.spans[analysis.counted].contains(saves.start)]
    if not len(saves):
        return None
    steps = np.count_nonzero(analysis.steps.spans.count_within(saves.start))
    recurs = steps > 1
    if not recurs and analysis.per_step_ms(saves) < thresholds.SMALLEST_SHARE * analysis.step_ms:
        return None
    evidence = f"In {steps} of {analysis.counted.sum()} steps the loop stops to save, for "
    evidence += f"{format_ms(saves.total / steps / NS_PER_MS)}."
    if not (saves & _named_saves(analysis)).total:
        evidence += " No label says so, but a `state_dict()` is followed by a pause with no operators."
    if not recurs:
        evidence += " The trace does not show how often, so the saving is not known."
    change = Change.assuming(assumptions.ASYNC_SAVE, lambda factor: [Scale(factor, writing)])
    return Advice(
        title="Saving a checkpoint blocks training",
        evidence=evidence,
        fix="Save less often, or in the background with `torch.distributed.checkpoint.async_save`. That "
        "holds a copy of the state in CPU memory, and writes a folder that `torch.load` cannot read.",
        code=snippets.ASYNC_SAVE,
        in_trainers=trainers.SAVE_LESS_OFTEN,
        link=moment(saves),
        change=change if recurs else None,
    )


def find_saves(analysis: Analysis) -> Spans:
    host = analysis.host
    if not len(analysis.passes):
        return Spans.empty()
    named, guessed = _named_saves(analysis), _after_state_dict(analysis)
    saves = named | guessed[named.time_within(guessed.start, guessed.end) == 0]
    saves = saves[saves.count_within(host.start[host.named(_STAGING) & host.on_main]) == 0]
    return saves[_pauses(analysis, saves).time_within(saves.start, saves.end) >= thresholds.SHORTEST_SAVE_NS]


def _writing(analysis: Analysis) -> Spans:
    """The copies to the CPU stay with `async_save`."""
    return _pauses(analysis, analysis.cached(find_saves))


def _pauses(analysis: Analysis, within: Spans) -> Spans:
    if not len(within):
        return within
    host = analysis.host
    busy = host.on_main & (host.is_operator | host.is_runtime | host.named(f"^{GC_LABEL}$"))
    busy &= within.time_within(host.start, host.end) > 0
    return within - analysis.host_phases.where(*(set(Phase) - {Phase.OTHER})) - host.spans(busy)


def _named_saves(analysis: Analysis) -> Spans:
    host, frames = analysis.host, analysis.frames
    labels = host.is_label & host.on_main & host.named(_LABEL) & ~host.named(f"(?i:load)|{names.MODULE}")
    calls = frames.named(_FRAME) & (frames.track == host.main_track)
    return host.spans(labels & ~host.holds(host.is_model_work)) | frames.spans(calls)


def _after_state_dict(analysis: Analysis) -> Spans:
    """`state_dict()` detaches every parameter in a row. A save lasts until other work or a label starts."""
    host, steps = analysis.host, analysis.steps.spans
    rows = np.flatnonzero(host.on_main & (host.is_top_operator | host.is_label))
    edges = np.flatnonzero(np.diff(host.named("^(aten::)?detach$")[rows], prepend=False, append=False))
    first, stop = edges[::2], edges[1::2]
    stores = host.is_node & host.named("AccumulateGrad$") & ~host.inside(host.is_node)
    parameters = analysis.passes.count_within(host.start[stores]).max()
    last = rows[stop[stop - first >= max(parameters, thresholds.FEWEST_SAVED_TENSORS)] - 1]
    others = rows[~host.named(_WHILE_SAVING)[rows]]
    following = take(others, np.searchsorted(others, last), -1)
    start = host.end[last]
    end = np.minimum(take(host.start, following, NEVER), take(steps.end, steps.index_at(start), 0))
    # A label or a stack that names the pause otherwise knows better.
    own_label = host.is_label & ~host.named(names.LIBRARY_LABEL) & ~host.holds(host.is_node)
    is_unnamed = (host.nearest(own_label)[last] < 0) & (len(analysis.frames) == 0)
    return Spans.union(start[is_unnamed & (start < end)], end[is_unnamed & (start < end)])
