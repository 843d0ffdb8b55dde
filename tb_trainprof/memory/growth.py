"""Whether memory grows from step to step, and which blocks stay."""

from dataclasses import dataclass
from statistics import median_low

import numpy as np
from msgspec import Struct

from tb_trainprof.events.arrays import NONE, Ints, Mask, take
from tb_trainprof.events.phase import Phase
from tb_trainprof.memory.blocks import Blocks
from tb_trainprof.memory.unseen_frees import freed_by_gloo, is_kept_by_profiler
from tb_trainprof.step.analysis import Analysis

# Two steps give one difference, and one difference may be state that is made once.
FEWEST_STEPS = 3
_LARGEST_SCALAR = 512  # CUDA's allocator rounds up to this.


class GrowthRate(Struct):
    per_step_bytes: int  # 0 if nothing is seen to grow steadily
    steps: int  # from the first that was compared to the last
    kept_bytes: int = 0  # what they added for good after the first, also if that is no pattern yet
    keeps_graph: bool = False  # then the process grows by far more than its tensors


@dataclass(frozen=True)
class Growth:
    rate: GrowthRate
    survivors: Ints  # rows of the blocks; none if nothing grows
    survivor_steps: float  # the number of steps that leave so many


def find_growth(analysis: Analysis, blocks: Blocks, *, on_cpu: bool) -> Growth | None:
    """None if the trace cannot tell.

    Memory grows if the level at a step's end rises and the step leaves blocks behind for good: in most steps,
    or twice by the same size. The level alone also rises with a longer batch, and a full queue also keeps
    blocks for many steps.
    """
    compared = _compared_steps(analysis)
    if len(compared) < FEWEST_STEPS:
        return None
    ends = np.searchsorted(blocks.time, analysis.steps.spans.end[compared]) - 1
    is_seen = ~freed_by_gloo(analysis, blocks) if on_cpu else np.ones(len(blocks.size), bool)
    level = blocks.allocated - blocks.curve(~is_seen)
    rise = np.diff(take(level, ends, level[0]))
    # What the first step leaves is made once. So is the optimizer's state, in the first update.
    kept = is_seen & (ends[0] < blocks.born) & (blocks.born <= ends[-1]) & (blocks.freed > ends[-1])
    kept &= analysis.host.updates.index_at(blocks.born_time) != 0
    # What the last step leaves has had no time to be freed.
    stayed = np.flatnonzero(kept & (blocks.born <= ends[-2]))
    if is_kept_by_profiler(analysis, blocks, stayed):
        return None
    left = np.bincount(np.searchsorted(ends, blocks.born[stayed]) - 1, blocks.size[stayed], len(ends) - 2)
    apart, rises = np.diff(compared), np.flatnonzero(rise)
    rate, steps = max(0, int(min(median_low(rise / apart), median_low(left / apart[:-1])))), apart[:-1].sum()
    if not rate and len(rises) > 1 and rise[rises].min() == rise.max() == left.max():
        period = np.diff(compared[rises + 1]).mean()
        rate, steps = int(rise.max() / period), period * np.count_nonzero(left)
    survivors = stayed if rate else stayed[:0]
    # A loader that prefetches also adds a batch once, but its batches are seen to go after two steps.
    age = np.searchsorted(ends, blocks.freed) - np.searchsorted(ends, blocks.born)
    kept &= ~np.isin(blocks.size, blocks.size[(age >= 2) & (blocks.freed <= ends[-1])])
    kept_bytes = max(0, int(min(rise.sum(), blocks.size[kept].sum())))
    keeps_graph = _keeps_loss(analysis, blocks, survivors) or _sums_losses(analysis)
    return Growth(
        GrowthRate(rate, int(compared[-1] - compared[0]) + 1, kept_bytes, keeps_graph),
        survivors,
        float(steps),
    )


def growth_in_snapshot(analysis: Analysis, blocks: Blocks, leaked: Mask) -> Growth | None:
    steps = analysis.trace.header.snapshot_steps
    survivors = np.flatnonzero(leaked & (blocks.born_time > 0))  # Older blocks all stand at 0.
    total = int(blocks.size[survivors].sum())
    return Growth(GrowthRate(total // steps, steps, total), survivors, steps) if total and steps else None


def _compared_steps(analysis: Analysis) -> Ints:
    """Where gradients accumulate, only the steps that update end alike."""
    updating = analysis.counted & (analysis.steps.spans.count_within(analysis.host.updates.start) > 0)
    return np.flatnonzero(updating if updating.sum() >= FEWEST_STEPS else analysis.counted)


def _keeps_loss(analysis: Analysis, blocks: Blocks, survivors: Ints) -> bool:
    """A scalar that autograd made stays, and the loop never calls `detach()`, which would share it."""
    host, scalars = analysis.host, survivors[blocks.size[survivors] <= _LARGEST_SCALAR]
    makers = take(host.top_operator, host.at(blocks.track[scalars], blocks.born_time[scalars]), NONE)
    detaches = host.is_top_operator & host.on_main & ~host.in_node & host.named("^aten::detach$")
    detaches &= analysis.host_phases.at(host.start) != Phase.OPTIMIZER
    return bool(len(scalars) and take(_makes_node(analysis), makers, False).any() and not detaches.any())


def _sums_losses(analysis: Analysis) -> bool:
    """`total += loss` after the backward pass: each sum holds the one before it."""
    host = analysis.host
    sums = _makes_node(analysis) & host.named("^aten::add_$") & analysis.counted_time.contains(host.start)
    sums &= ~analysis.host_phases.where(Phase.FORWARD, Phase.BACKWARD).contains(host.start)
    sums &= ~host.mask(take(host.top_operator, host.forward_of_node, NONE))
    return len(analysis.passes) > 0 and len(np.unique(analysis.steps.index_at(host.start[sums]))) >= 2


def _makes_node(analysis: Analysis) -> Mask:
    """Autograd's counter goes up after an operator whose result requires a gradient."""
    host = analysis.host
    rows = np.flatnonzero(host.is_top_operator & host.on_main & host.records_gradients & ~host.in_node)
    makes = np.zeros(len(host), bool)
    makes[rows[:-1]] = np.diff(host.sequence[rows]) > 0
    return makes
