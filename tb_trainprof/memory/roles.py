"""A block's role follows from when it is born and when it dies."""

import numpy as np

from tb_trainprof.events.arrays import Ints, Mask, among, take
from tb_trainprof.events.phase import Phase
from tb_trainprof.memory.blocks import NEVER, Blocks
from tb_trainprof.memory.weight_copies import weight_copies
from tb_trainprof.step.analysis import Analysis

ROLES = (
    "parameters",
    "optimizer_state",
    "gradients",
    "weight_copies",
    "inputs",
    "activations",
    "temporaries",
    "before_trace",
    "other",
    "leaked",
)


def left_behind(analysis: Analysis, blocks: Blocks) -> Mask:
    """Blocks that outlive their own step and the next one's first backward pass, as leaks do."""
    steps, passes = analysis.steps.spans, analysis.passes
    own_pass = take(passes.start, np.searchsorted(passes.start, blocks.born_time, "right"), NEVER)
    step_end = take(steps.end, steps.index_at(own_pass), NEVER)
    return blocks.freed_time > take(passes.end, np.searchsorted(passes.start, step_end), NEVER)


def block_roles(analysis: Analysis, blocks: Blocks, failed_at: int) -> Ints:
    """Indexes into ROLES. `failed_at` is NEVER unless the recording ends in a failure."""
    born, freed = blocks.born_time, blocks.freed_time
    phases, passes, reruns = analysis.host_phases, analysis.passes, analysis.recomputation
    phase = phases.at(born)
    phase_end = take(phases.edges, np.searchsorted(phases.edges, born, "right"), NEVER)
    next_pass = take(passes.start, np.searchsorted(passes.start, born, "right"), NEVER)
    saved = (phase == Phase.FORWARD) & (freed > next_pass)
    # A forward pass that never reached its backward looks like an evaluation.
    in_last_step = analysis.steps.index_at(born) == analysis.steps.index_at(np.array([failed_at]))
    unfinished = among(phase, [Phase.FORWARD, Phase.EVALUATION]) & in_last_step & (next_pass == NEVER)
    saved &= in_last_step | (freed < failed_at) | (failed_at == NEVER)
    saved |= unfinished & (born <= failed_at) & (freed >= failed_at) & (failed_at < NEVER)
    saved |= freed > take(reruns.end, reruns.index_at(born), NEVER)
    rules = {
        "weight_copies": weight_copies(analysis, blocks, saved),
        "inputs": phase == Phase.DATA,
        "activations": saved & ~left_behind(analysis, blocks),
        "gradients": (phase == Phase.BACKWARD) & (freed > take(passes.end, passes.index_at(born), NEVER)),
        "optimizer_state": (phase == Phase.OPTIMIZER) & (freed > next_pass.clip(max=NEVER - 1)),
        "temporaries": (freed <= phase_end) & (freed < NEVER),
    }
    return np.select(list(rules.values()), [ROLES.index(role) for role in rules], ROLES.index("other"))
