"""An exponential moving average (EMA) of the weights."""

import re

import numpy as np

from tb_trainprof.advice import assumptions, thresholds
from tb_trainprof.advice.rule import Advice, Case, moment
from tb_trainprof.advice.rules import snippets
from tb_trainprof.events.arrays import Mask, take
from tb_trainprof.events.intervals import Spans
from tb_trainprof.model.change import Change, Scenario
from tb_trainprof.model.edits import Scale
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.units import format_count

_UNSEEN = r"^(aten::)?(detach|to|_has_compatible_shallow_copy_type)$"
_LETTERS = {"m": "^aten::mul_?$", "a": "^aten::add_?$", "s": "^aten::sub_?$", "l": "^aten::lerp_?$"}
_LETTERS["c"] = r"^aten::copy_$"
# e * d + p * (1 - d), with or without `alpha=`; e - (e - p) * (1 - d); lerp. The same for each tensor.
_EMA = re.compile(rf"((?:mm?a|sm[sa]|l)c?)\1{{{thresholds.FEWEST_AVERAGED_TENSORS - 1},}}".encode())


def per_tensor_ema(case: Case) -> Advice | None:
    analysis, host, work = case.analysis, case.analysis.host, case.analysis.work
    loops, blends = analysis.cached(_per_tensor_loops)
    if not (blends & case.counted_rows).any():
        return None
    launched = take(host.on_main, work.launch, False) & loops.contains(work.launch_time)
    of_blend = take(host.within(blends), work.launch, False)
    # On a CPU `foreach` still goes tensor by tensor, but passes over each once.
    kept = Spans.empty() if case.on_accelerator else host.spans(blends)
    removal = Scale(0, loops - kept, work.rows[launched & ~of_blend])

    def with_lerp(factor: float) -> Scenario:
        return [removal, Scale(factor, kept, work.rows[of_blend])]

    counted_loops = np.count_nonzero(loops.count_within(host.start[case.counted_rows]))
    tensors = (blends & case.counted_rows).sum() / counted_loops
    time_ms = analysis.per_step_ms(loops & analysis.attribution.starved | work.spans(launched))
    return Advice(
        title="The EMA is updated one tensor at a time",
        evidence=f"A loop{case.source_of(int(blends.argmax()))} averages {format_count(tensors, 'tensor')}, "
        f"which takes {case.of_step(time_ms)}.",
        fix="Update all of them with one `torch._foreach_lerp_`. For `AveragedModel`, pass "
        "`multi_avg_fn=get_ema_multi_avg_fn(decay)` in place of `avg_fn`.",
        code=snippets.FOREACH_EMA,
        link=moment(loops),
        change=Change.assuming(assumptions.FOREACH_LERP, with_lerp),
    )


def averages_weights(case: Case) -> bool:
    host = case.analysis.host
    at_once = host.named("^aten::_foreach_(lerp|add)_$") & ~host.inside(host.is_update)
    return bool(at_once.any() or len(case.analysis.cached(_per_tensor_loops)[0]))


def _per_tensor_loops(analysis: Analysis) -> tuple[Spans, Mask]:
    """The loops, and for each tensor the operator that blends the two values."""
    host = analysis.host
    blends = np.zeros(len(host), bool)
    if not len(host.updates):  # An optimizer written by hand looks the same.
        return Spans.empty(), blends
    rows = np.flatnonzero(host.is_top_operator & host.on_main & ~host.named(_UNSEEN))
    letters = np.full(len(host), ord("."), np.uint8)
    for letter, operators in _LETTERS.items():
        letters[host.named(operators)] = ord(letter)
    makes_node = host.mask(take(host.top_operator, host.forward_of_node, -1))
    letters[makes_node | host.inside(host.is_update) | analysis.evaluating.contains(host.start)] = ord(".")
    bounds = []
    for loop in _EMA.finditer(letters[rows].tobytes()):
        last_arithmetic = loop.start() + len(loop[1].rstrip(b"c")) - 1
        blends[rows[last_arithmetic : loop.end() : len(loop[1])]] = True
        bounds.append((host.start[rows[loop.start()]], host.end[rows[loop.end() - 1]]))
    return Spans(*np.array(bounds, np.int64).reshape(-1, 2).T), blends
