"""The floating-point work of each operator call, and the time that it took."""

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, Mask, take
from tb_trainprof.events.host import Host
from tb_trainprof.profile.efficiency.formulas import FORMULAS, cost
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import names, vendors

_SIGNATURE = ["name", "dims", "dtypes", "inputs"]
_COST = {"flops": pl.Float64, "moved_bytes": pl.Float64, "dtype": pl.String}


class Arithmetic:
    """Times are the device's if the trace has launches, else the host's.

    `counted` has a row for each call with a formula: its signature and cost, its host `row` and its `time`.
    No such call lies within another. `unexplained` marks the host rows that do model work with no formula.
    """

    def __init__(self, analysis: Analysis) -> None:
        host, work, calls = analysis.host, analysis.work, analysis.calls
        self.on_device = bool(work.is_launched.any())
        self.self_time: Ints = calls.host_self * host.within(host.is_operator)
        total_time = calls.host_total
        if self.on_device:
            launched = np.zeros(len(host) + 1, np.int64)
            np.add.at(launched, work.launch, (work.end - work.start) * ~work.is_collective)
            self.self_time, total_time = launched[:-1], host.subtree_sums(launched[:-1])

        costed = _costed(host).sort("row")
        known = host.mask(costed["row"].to_numpy())
        known &= ~_redispatches(host, known)
        # Beside a device, a call that launched nothing ran on the CPU.
        is_counted = known & ~host.inside(known) & (total_time > 0)
        counted = costed.filter(is_counted[costed["row"].to_numpy()])
        self.counted = counted.with_columns(time=total_time[is_counted])
        # A replayed graph does not tell which operators it holds.
        opaque = _innermost_model_work(host) | (host.is_runtime & host.named(vendors.GRAPH_LAUNCH))
        self.unexplained: Mask = host.within(opaque) & ~host.within(known)


def _costed(host: Host) -> pl.DataFrame:
    """Each formula is evaluated once for each distinct signature."""
    calls = host.table.select(pl.col(_SIGNATURE).cast(pl.String), row=host.rows).filter(
        pl.col("name").is_in(list(FORMULAS)) & pl.col("dims").is_not_null()
    )
    costs = [
        (*signature, found.flops, found.moved_bytes, found.dtype)
        for signature in calls.select(_SIGNATURE).unique().iter_rows()
        if (found := cost(*signature))
    ]
    known = pl.DataFrame(costs, {**dict.fromkeys(_SIGNATURE, pl.String), **_COST}, orient="row")
    return calls.join(known, on=_SIGNATURE, nulls_equal=True)


def _redispatches(host: Host, known: Mask) -> Mask:
    """Calls that only call themselves again, after autocast's casts or with a DTensor's local shard."""
    rows = np.flatnonzero(known)
    outer = take(host.nearest(known), host.parent[rows], NONE)
    same = host.column("name", rows).eq_missing(host.column("name", outer)).to_numpy()
    return host.mask(outer[same])


def _innermost_model_work(host: Host) -> Mask:
    model = host.is_operator & host.named(names.MODEL_WORK + "|^CompiledFunctionBackward$")
    return model & ~host.mask(take(host.nearest(model), host.parent[model], NONE))
