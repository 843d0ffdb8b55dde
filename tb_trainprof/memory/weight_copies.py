"""The blocks that hold weights gathered by FSDP or cast by autocast. No shapes are needed."""

import numpy as np

from tb_trainprof.events.arrays import NONE, Ints, Mask, take
from tb_trainprof.events.host import Host
from tb_trainprof.memory.blocks import Blocks
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import names

_FSDP = r"^(FSDP::|FullyShardedDataParallel\.)"
_GATHER = _FSDP + r"(all_gather|_?pre_(forward|backward)|\w*prefetch)"
_CAST = r"^aten::_to_copy$"
_HAS_WEIGHT = r"^aten::(linear|conv(_transpose)?\dd)$"


def weight_copies(analysis: Analysis, blocks: Blocks, saved: Mask) -> Mask:
    """`saved`: the blocks that are kept for a backward pass."""
    host = analysis.host
    is_gather, is_cast = host.named(_GATHER), host.named(_CAST)
    copies = np.zeros(len(saved), bool)
    if not (is_gather.any() or is_cast.any()):
        return copies
    rows = host.at(blocks.track, blocks.born_time)
    if is_gather.any():
        copies |= take(is_gather, take(host.nearest(host.named(_FSDP)), rows, NONE), False)
    cast = take(host.nearest(is_cast), rows, NONE)
    in_backward = take(host.in_node, cast, False)
    if (saved & (cast >= 0)).any():
        trained, frozen = _weight_casts(host, is_cast)
        copies |= ~in_backward & (take(trained, cast, False) | saved & take(frozen, cast, False))
        # Recomputation leaves no nodes to tell by, but it repeats the sizes of the forward pass.
        copies |= saved & in_backward & np.isin(blocks.size, blocks.size[copies])
    return copies


def _weight_casts(host: Host, is_cast: Mask) -> tuple[Mask, Mask]:
    """The casts of weights that are trained, and of those that are frozen."""
    wrapped = take(host.named(names.NODE_WRAPPER), host.parent, False)
    nodes = np.flatnonzero(host.is_node & wrapped if wrapped.any() else host.is_node)
    undoes_cast = host.named("ToCopyBackward")[nodes]
    # The engine stores a parameter's gradient right after the node that computed it.
    then_stores = np.append(host.named("AccumulateGrad$")[nodes[1:]], False)[: len(nodes)]

    def casts_of(chosen: Ints) -> Mask:
        if not len(chosen):
            return np.zeros(len(host), bool)
        return host.mask(take(host.nearest(is_cast), host.forward_of_node[chosen], NONE))

    trained = casts_of(nodes[undoes_cast & then_stores])
    layer = host.nearest(host.named(_HAS_WEIGHT))
    # A layer that trains nothing saves only what its input's gradient needs: its weight.
    frozen = is_cast & (layer >= 0) & ~np.isin(layer, layer[trained]) & ~casts_of(nodes[undoes_cast])
    return trained, frozen
