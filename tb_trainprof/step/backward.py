"""Backward passes, and the forward work that they repeat under checkpointing."""

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, take
from tb_trainprof.events.frames import Frames
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import NEVER, Spans
from tb_trainprof.events.phase import Phase
from tb_trainprof.trace import names, vendors


def backward_passes(host: Host, frames: Frames) -> Spans:
    """Those of autograd's engine, and the labelled work that a schedule does outside it."""
    engine = _engine_passes(host)
    labels = host.labels_of(Phase.BACKWARD)
    functions = frames.named(names.WEIGHT_GRADIENT_FRAME) & (frames.track == host.main_track)
    if not (labels.any() or functions.any()):
        return engine
    stated = host.spans(labels) | frames.spans(functions)
    own = host.on_main & ~engine.contains(host.start)
    # Transformer Engine launches its matrix products with no operator around them.
    bare_launches = host.is_runtime & host.named(vendors.KERNEL_LAUNCH) & (host.top_operator < 0)
    products = host.start[own & (host.is_top_operator & host.is_model_work | bare_launches)]
    # A schedule also opens its labels when it evaluates, with nothing in them.
    any_work = np.append(engine.start, host.start[own & host.is_top_operator & ~host.named(names.PASSIVE)])
    by_schedule = stated.count_within(host.start[labels & host.named(names.PIPELINE_BACKWARD)]) > 0
    holds_work = np.where(by_schedule, stated.count_within(any_work), 0) + stated.count_within(products) > 0
    return engine | stated[holds_work]


def _engine_passes(host: Host) -> Spans:
    """From the first to the last autograd node of each pass, with the engine's final callbacks."""
    nodes = host.spans(host.is_node)
    if not len(nodes):
        return nodes
    breaks = _starts_outside_backward(host, nodes)
    opens = np.diff(np.searchsorted(breaks, nodes.start, "right"), prepend=-1) > 0
    start, end = nodes.start[opens], nodes.end[np.roll(opens, -1)]
    limit = np.minimum(take(breaks, np.searchsorted(breaks, end), NEVER), np.append(start[1:], NEVER))

    gloo = host.named(names.GLOO) & ~host.named(names.GLOO_TRANSFER)
    on_autograd_thread = host.on_training_threads & ~host.on_main
    follows = host.named(names.FINAL_CALLBACK) | on_autograd_thread | gloo
    rows = np.flatnonzero(follows & ~host.in_node)
    of_pass = np.searchsorted(start, host.start[rows], "right") - 1
    # A collective or callback belongs to the pass if it is over before the loop goes on.
    belongs = (of_pass >= 0) & (host.end[rows] <= limit[of_pass])
    np.maximum.at(end, of_pass[belongs], host.end[rows[belongs]])
    return Spans(start, end)


def _starts_outside_backward(host: Host, nodes: Spans) -> Ints:
    """The times at which the training thread starts something that no backward pass does."""
    operators = host.is_top_operator & host.on_main & ~host.in_node
    in_callback = host.within(host.named(names.FINAL_CALLBACK))
    operators &= ~in_callback & ~host.named(names.CALLBACK_OPERATOR)
    if not host.named(names.NODE_WRAPPER).any():  # gradients are summed between the nodes
        operators &= host.is_model_work | host.named(names.BACKWARD_SEED)
    landmarks = host.on_main & (host.is_update | host.is_zero_grad | host.is_loader | host.is_marker)
    times = np.concatenate([host.start[operators | landmarks], host.end[host.on_main & host.is_marker]])
    return np.sort(times[~nodes.contains(times) | np.isin(times, nodes.start)])


def recomputation(host: Host) -> Spans:
    """Where a node runs layers with autograd on, which only checkpointing does."""
    node = host.nearest(host.is_node)
    repeated = host.records_gradients & (node != NONE)
    # Under `vmap(grad(...))` autograd is on too, and a node's own `mm` calls `matmul`.
    rerun_nodes = node[repeated & host.named(names.LAYER) & ~host.inside(host.named("^aten::"))]
    rows = np.flatnonzero(repeated & np.isin(node, rerun_nodes))
    table = pl.DataFrame({"node": node[rows], "start": host.start[rows], "end": host.end[rows]})
    spans = table.group_by("node").agg(pl.min("start"), pl.max("end"))
    return Spans.union(spans["start"].to_numpy(), spans["end"].to_numpy())
