"""Elementwise kernels that follow one another, each with its own launch and its own pass over memory."""

import numpy as np

from tb_trainprof.advice import assumptions, thresholds
from tb_trainprof.advice.rule import Advice, Case, moment
from tb_trainprof.advice.rules import snippets, trainers
from tb_trainprof.events.arrays import NONE, among, take
from tb_trainprof.events.frames import known_operators
from tb_trainprof.events.phase import Phase
from tb_trainprof.model.change import Change
from tb_trainprof.model.edits import Scale
from tb_trainprof.profile.kernels.classes import describe_work
from tb_trainprof.summary import Tryable
from tb_trainprof.trace import names
from tb_trainprof.units import format_count

_COMPILED = f"^CompiledFunction|{names.COMPILED_REGION}|GraphLaunch"
# The compiler leaves these as they are.
_OUTSIDE_THE_GRAPH = (
    f"AccumulateGrad|^aten::_foreach_|{names.GRADIENT_EXCHANGE}|{names.FSDP2}|{names.FSDP_HOOK}"
)


def unfused_elementwise(case: Case) -> Advice | None:
    analysis, host, work = case.analysis, case.analysis.host, case.analysis.work
    if not len(work) or case.ran(_COMPILED):
        return None
    eager = (host.top_operator >= 0) & (host.nearest(host.named(_OUTSIDE_THE_GRAPH)) < 0)
    fusable = (analysis.cached(describe_work)["class"] == "elementwise").to_numpy()
    fusable = fusable & take(eager, work.launch, False) & among(work.phase, [Phase.FORWARD, Phase.BACKWARD])
    # The table is in the order of each stream.
    opens = np.any(
        [np.diff(key, prepend=NONE) != 0 for key in (fusable * 1, work.track, work.phase, work.step)], 0
    )
    run = np.cumsum(opens)
    chosen = fusable & (np.bincount(run)[run] >= thresholds.FEWEST_FUSED_KERNELS)
    counted = chosen & analysis.in_counted_step(work.step)
    if not counted.any():
        return None
    operators = take(host.top_operator, work.launch[chosen], NONE)
    on_host, on_device = host.spans(operators), work.spans(chosen)
    time_ms = analysis.per_step_ms(on_host & analysis.attribution.starved | on_device)
    if time_ms < thresholds.ELEMENTWISE_SHARE * analysis.step_ms:
        return None
    steps = analysis.counted.sum()
    called = known_operators(host, host.top_operator, work.launch[counted]).value_counts(name="kernels")
    commonest = called.sort("kernels", called.columns[0], descending=[True, False]).to_series()[:3]
    return Advice(
        title="Elementwise kernels are not fused",
        evidence=f"A step has {format_count(counted.sum() / steps, 'elementwise kernel')} in "
        f"{format_count(max((opens & counted).sum() / steps, 1), 'run')}, which take "
        f"{case.of_step(time_ms)}. Most come from {', '.join(f'`{name}`' for name in commonest)}.",
        fix="Compile the model, or its repeated block, with `torch.compile`, which makes one kernel of such "
        "a run. The first steps then take longer, and results differ by rounding.",
        code=snippets.COMPILE.format(options=""),
        in_trainers=trainers.COMPILE,
        tryable=Tryable("compile"),
        link=moment(work.spans(counted)),
        change=Change.assuming(
            assumptions.FUSED_ELEMENTWISE, lambda factor: [Scale(factor, on_host, work.rows[chosen])]
        ),
    )
