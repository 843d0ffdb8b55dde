"""Collectives that the step waits for, as one rank sees them."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from tb_trainprof.advice import assumptions, thresholds
from tb_trainprof.advice.frameworks import TrainerFixes
from tb_trainprof.advice.rule import Advice, Case, Rule
from tb_trainprof.advice.rules import snippets, trainers
from tb_trainprof.advice.rules.exchanges import (
    RANKS,
    counted,
    exposed,
    largest,
    overlap_of,
    per_step,
    shorter,
)
from tb_trainprof.advice.rules.sharding import exposed_all_gather, needless_sync
from tb_trainprof.events.phase import Phase
from tb_trainprof.model.change import Assumption
from tb_trainprof.model.edits import Scale
from tb_trainprof.summary import Tryable
from tb_trainprof.trace.vendors import BACKENDS
from tb_trainprof.units import format_bytes, format_count, format_ms


def slow_backend(case: Case) -> Advice | None:
    backend = BACKENDS.get(case.device_type)
    if case.collectives.is_empty() or not backend or not case.collectives["gloo"].any():
        return None
    host, work = case.analysis.host, case.analysis.work
    # A gloo group for barriers and host tensors is fine. Device tensors are first copied to the host.
    copying = np.flatnonzero(host.holds(host.mask(work.launch)))
    slow = counted(
        case, pl.col("gloo") & (pl.col("source").is_not_null() | pl.col("call_row").is_in(copying))
    )
    if slow.is_empty():
        return None
    waits = exposed(case, slow)
    return Advice(
        title="GPU tensors are sent through gloo",
        evidence=f"Gloo takes {format_count(per_step(case, slow), 'collective')} a step through CPU memory, "
        f"and the GPU waits for {case.of_step(case.analysis.per_step_ms(waits))}.",
        fix=f"Use the `{backend}` backend, which sends from GPU to GPU. It needs a GPU for each rank.",
        code=snippets.BACKEND.format(device=case.device_type, backend=backend),
        in_trainers=trainers.BACKEND.format(backend=backend),
        link=RANKS,
        change=shorter(case, slow, assumptions.NCCL),
    )


def small_collectives(case: Case) -> Advice | None:
    if case.collectives.is_empty():
        return None
    by_hand, length = pl.col("source").is_null(), pl.col("end") - pl.col("start")
    is_small = (pl.col("bytes") < thresholds.SMALL_MESSAGE_BYTES).fill_null(
        by_hand & (length.median().over("kind", "phase", "source") < thresholds.SMALL_MESSAGE_NS)
    )
    # A layer needs its own collective's result at once, as in tensor parallelism, so those cannot be joined.
    # Such layers also communicate in forward; without that, backward's are the gradients of a compiled graph.
    tied = by_hand & pl.col("in_layer") & (by_hand & (pl.col("phase") == Phase.FORWARD)).any()
    small = counted(case, is_small & pl.col("kind").is_in(list(snippets.JOINED)) & ~tied)
    small = largest(small, "source")
    if per_step(case, small) < thresholds.MANY_COLLECTIVES:
        return None
    # One in each step stays, and with it the wait for the slowest peer.
    spare = small.filter(length.rank("ordinal", descending=True).over("step") > 1)
    calls = case.analysis.host.spans(spare["call_row"].drop_nulls().to_numpy())
    size = small["bytes"].drop_nulls().to_numpy()
    typical = f", typically of {format_bytes(float(np.median(size)))}" if len(size) else ""
    source, kind = largest(small, "kind").select("source", "kind").row(0)
    in_trainers = tryable = None
    if source == "DDP":
        buckets = counted(case, (pl.col("source") == "DDP") & (pl.col("kind") == "all_reduce"))
        passes = np.unique(case.analysis.passes.index_at(buckets["called"].to_numpy()))
        if kind != "all_reduce" or buckets.height < thresholds.FEWEST_BUCKETS * len(passes):
            return None  # many passes of a small model, which no size of bucket joins
        largest_mb = buckets["bytes"].drop_nulls().to_numpy().max() / 2**20
        megabytes = max(thresholds.LEAST_BUCKET_MB, math.ceil(2 * largest_mb))
        fix, code = "Raise DDP's `bucket_cap_mb`.", snippets.LARGER_BUCKETS.format(megabytes=megabytes)
        in_trainers = trainers.LARGER_BUCKETS.format(megabytes=megabytes)
        tryable = Tryable("ddp_bucket_size", {"megabytes": megabytes})
    elif source:
        fix, code = "Shard whole blocks, not single layers.", snippets.WRAP_BLOCKS[source]
    else:
        fix, code = f"Join the tensors, and call `{kind}` once.", snippets.JOINED[kind]
        if kind == "all_reduce":
            fix += " For gradients, `DistributedDataParallel` does that."
    return Advice(
        title="Many small collectives each pay the network's latency",
        evidence=f"A step makes {per_step(case, small):,.0f} small collectives{typical}, and waits for them "
        f"for {case.of_step(case.analysis.per_step_ms(exposed(case, small)))}.",
        fix=fix,
        code=code,
        in_trainers=in_trainers,
        link=RANKS,
        change=shorter(case, spare, assumptions.JOINED_COLLECTIVES, calls),
        tryable=tryable,
    )


def exposed_communication(case: Case) -> Advice | None:
    if case.collectives.is_empty():
        return None
    analysis = case.analysis
    whole_ms = analysis.per_step_ms(analysis.attribution.phases.where(Phase.COMMUNICATION))
    table = counted(case, (pl.col("group_size").fill_null(0) != 1) & ~pl.col("start").is_in(_explained(case)))
    if analysis.mean_ms(table["exposed"].to_numpy().sum()) < thresholds.EXPOSED_SHARE * analysis.step_ms:
        return None
    if case.is_pipeline_stage:
        return _waits_for_stages(case, whole_ms)
    worst = largest(table, "kind", "phase", "source")
    first, remedy = worst.row(0, named=True), _remedy(case, worst)
    name = f"{first['source']}'s `{first['kind']}`" if first["source"] else f"`{first['kind']}`"
    place = "outside the model" if first["phase"] == Phase.OTHER else f"in {Phase(first['phase']).label}"
    is_large = whole_ms >= thresholds.HIGH_SHARE * analysis.step_ms
    return Advice(
        title="Communication is not overlapped with compute",
        evidence=f"Nothing but collectives runs for {case.of_step(whole_ms)}; {name} {place} accounts for "
        f"{format_ms(analysis.mean_ms(worst['exposed'].to_numpy().sum()))}. "
        "That includes waiting for other ranks, which one trace cannot tell from transfer.",
        fix=f"If the Ranks view names a straggler, fix that first. Otherwise {remedy.fix}",
        code=remedy.code,
        in_trainers=remedy.in_trainers,
        tryable=remedy.tryable,
        link=RANKS,
        change=shorter(case, worst, remedy.assumption) if remedy.assumption else None,
        at_least="medium" if is_large else "low",  # worth knowing of, even if this fix saves nothing
        at_most="medium",
    )


def _waits_for_stages(case: Case, whole_ms: float) -> Advice:
    return Advice(
        title="This rank waits for its neighbours, as a stage of a pipeline does",
        evidence=f"Nothing but communication runs for {case.of_step(whole_ms)}, much of it in sends and "
        "receives. One trace cannot tell a slow neighbour from the pipeline's bubble.",
        fix="Record every stage into one folder. The Ranks view then replays them together, and says why.",
        link=RANKS,
        at_least="medium" if whole_ms >= thresholds.HIGH_SHARE * case.analysis.step_ms else "low",
    )


def _explained(case: Case) -> list[int]:
    """The starts of the collectives that a more particular rule changes."""
    host, work = case.analysis.host, case.analysis.work
    changes = [advice.change for rule in _CAUSES if (advice := rule(case)) and advice.change]
    edits = [edit for change in changes for edit in change.likely if isinstance(edit, Scale)]
    starts = (np.append(work.start[edit.work], host.start[edit.gloo]) for edit in edits)
    return [start for some in starts for start in some.tolist()]


_SPLITS_LAYERS = ("all_reduce", "all_gather", "reduce_scatter")


def _is_tensor_parallel(case: Case, calls: pl.DataFrame) -> bool:
    reduces = pl.col("kind").is_in(["all_reduce", "reduce_scatter"]) & pl.col("source").is_null()
    in_forward = counted(case, reduces & (pl.col("phase") == Phase.FORWARD))
    return bool(calls["in_layer"].all()) and per_step(case, in_forward) > 1


class _Remedy(NamedTuple):
    fix: str
    assumption: Assumption | None  # None if it gains throughput, and leaves the step as long
    code: str | None = None
    in_trainers: TrainerFixes | None = None
    tryable: Tryable | None = None


def _remedy(case: Case, worst: pl.DataFrame) -> _Remedy:
    source, kind, ranks = worst.select("source", "kind", "group_size").row(0)
    on_gpu = not worst["gloo"].any() and case.device_type in BACKENDS
    if (source, kind) == ("DDP", "broadcast"):
        fix = "pass `broadcast_buffers=False` to DDP, if each rank may keep its own buffers."
        return _Remedy(
            fix, assumptions.SKIPPED_COLLECTIVES, None, trainers.KEEP_BUFFERS, Tryable("ddp_own_buffers")
        )
    if source == "DDP" and on_gpu and (worst["item_bytes"] == 4).any():
        fix = "send the gradients in float16, and check that the loss is unharmed."
        code = snippets.COMPRESS_GRADIENTS
        return _Remedy(
            fix, assumptions.HALF_THE_BYTES, code, trainers.COMPRESS_GRADIENTS, Tryable("ddp_fp16_gradients")
        )
    if source in snippets.SHARD_WITHIN_NODES and on_gpu and (ranks or 0) > thresholds.GPUS_PER_NODE:
        fix = "shard within each node only, if the model's state fits in one node's GPUs."
        code = snippets.SHARD_WITHIN_NODES[source].format(device=case.device_type)
        return _Remedy(fix, assumptions.WITHIN_A_NODE, code)
    if source:
        fix = "give each rank a larger batch: the same collectives then serve more samples."
        return _Remedy(fix, None)
    if kind in _SPLITS_LAYERS and _is_tensor_parallel(case, worst):
        fix = "split each layer over fewer ranks, all within one node: a layer needs this result at once."
        return _Remedy(fix, None)
    if kind == "barrier":
        fix = "call `barrier()` only where ranks share files, such as around a checkpoint."
        return _Remedy(fix, assumptions.SKIPPED_COLLECTIVES)
    fix = "start it earlier without blocking, and wait only where its result is needed."
    return _Remedy(fix, overlap_of(case, worst), snippets.STARTED_EARLY.get(kind))


_CAUSES: list[Rule] = [needless_sync, slow_backend, small_collectives, exposed_all_gather]
RULES: list[Rule] = [*_CAUSES, exposed_communication]
