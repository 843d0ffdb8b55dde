"""How much input a step works on, from whatever the trace tells of that."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import Mask, among
from tb_trainprof.events.phase import Phase
from tb_trainprof.memory.device import device_memories
from tb_trainprof.memory.roles import ROLES
from tb_trainprof.profile.kernels.classes import describe_work
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.step.query import step_index

Shape = list[int]
Layer = tuple[str | int, ...]  # its kind, and its weight's shape

_COMPILED = "^CompiledFunction$"
_FIRST_LAYER = rf"^aten::(embedding|linear|conv\dd|lstm|gru|matmul|addmm|mm)$|{_COMPILED}"
# Eager, autocast and compiled code all come down to these.
_LAYER = r"^aten::(addmm|mm|convolution|embedding)$"
_LOSS = r"^aten::(\w+_loss|binary_cross_entropy\w*)$"
_GRAPH_INPUTS = r"^aten::_foreach_copy_$"
_SCALAR_BYTES = 8


@dataclass(frozen=True)
class Workload:
    """One step's. Whatever was not recorded is empty."""

    first_inputs: list[Shape]  # the arguments of the first layer
    rows: dict[Layer, tuple[int, int]]  # the rows that went through each layer, and in how many calls
    loader_calls: dict[str, int]  # of each operator inside the DataLoader
    copies: list[int]  # the bytes of each copy to the device
    allocations: list[int]  # the bytes of each one in forward
    gradient_bytes: int
    passes: int


def step_workload(analysis: Analysis, step: int) -> Workload:
    index, host, calls = step_index(analysis, step), analysis.host, analysis.calls
    operators = host.is_operator & (calls.step == index)
    forward = operators & (calls.phase == Phase.FORWARD) & host.where(pl.col("dims").is_not_null())
    loading = operators & (calls.phase == Phase.DATA) & host.inside(host.is_loader)
    allocations, gradient_bytes = _allocations(analysis, index)
    return Workload(
        first_inputs=_first_inputs(analysis, forward),
        rows=_rows(analysis, forward),
        loader_calls=dict(host.table["name"].filter(loading).value_counts().iter_rows()),
        copies=_copies(analysis, index),
        allocations=allocations,
        gradient_bytes=gradient_bytes,
        passes=int(analysis.steps.spans.count_within(analysis.passes.start)[index]),
    )


def _first_inputs(analysis: Analysis, forward: Mask) -> list[Shape]:
    host = analysis.host
    layers = host.table.filter(forward & host.named(_FIRST_LAYER)).sort("start", maintain_order=True)
    with suppress(LookupError, TypeError, ValueError):
        shapes = json.loads(layers["dims"][0])
        return [shape for shape in shapes if shape and all(isinstance(size, int) for size in shape)]
    return []


def _rows(analysis: Analysis, forward: Mask) -> dict[Layer, tuple[int, int]]:
    host = analysis.host
    losses = host.named(_LOSS)
    graph_inputs = host.named(_GRAPH_INPUTS) & host.inside(host.named(_COMPILED))
    chosen = forward & (host.named(_LAYER) | losses & ~host.inside(losses) | graph_inputs)
    totals: dict[Layer, tuple[int, int]] = defaultdict(lambda: (0, 0))
    for name, dims, count in host.table.filter(chosen).group_by("name", "dims").len().iter_rows():
        with suppress(LookupError, TypeError, ValueError):  # shapes that this operator never has
            layer, rows = _layer_and_rows(name.removeprefix("aten::"), json.loads(dims))
            totals[layer] = totals[layer][0] + int(rows) * count, totals[layer][1] + count
    return dict(totals)


def _layer_and_rows(name: str, dims: list[Shape]) -> tuple[Layer, int]:
    match name:
        case "mm" | "addmm":
            source, weight = dims[1:3] if name == "addmm" else dims[:2]
            return ("linear", *weight), source[0]
        case "convolution":
            return (name, *dims[1]), dims[0][0] * prod(dims[0][2:])
        case "embedding":
            return (name, *dims[0]), prod(dims[1])
        case "_foreach_copy_":
            return ("graph inputs",), int(np.prod(dims[0][0]))
    return (name,), prod(dims[1])  # a loss, by its target


def _copies(analysis: Analysis, index: int) -> list[int]:
    work = analysis.work
    chosen = (work.step == index) & among(work.phase, [Phase.DATA, Phase.FORWARD])
    if not chosen.any():
        return []
    to_device = (analysis.cached(describe_work)["direction"] == "host to device").fill_null(False).to_numpy()
    sizes = work.table["bytes"].filter(chosen & to_device)
    return sizes.filter(sizes > _SCALAR_BYTES).to_list()


def _allocations(analysis: Analysis, index: int) -> tuple[list[int], int]:
    for memory in device_memories(analysis)[:1]:
        born, size = memory.blocks.born_time, memory.blocks.size
        in_step = analysis.steps.index_at(born) == index
        forward = in_step & (analysis.host_phases.at(born) == Phase.FORWARD)
        return size[forward].tolist(), int(size[in_step & (memory.roles == ROLES.index("gradients"))].sum())
    return [], 0
