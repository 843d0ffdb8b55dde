"""Raw tables to the ones in `Trace`: the same columns and order from every torch version and vendor."""

from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tb_trainprof.trace.columns import nulls, table_of
from tb_trainprof.trace.patterns import Texts
from tb_trainprof.trace.schema import SYNC_COLUMNS
from tb_trainprof.trace.tables import ORIGIN_COLUMNS

_ALWAYS_LABELS = r"^(ProfilerStep#|Optimizer\.|enumerate\(Data|[a-z]*ccl:[^:]|gloo:)"
_OPERATORS_WITHOUT_NAMESPACE = r"::|Backward\d*$|^record_param_comms$|^triton_|^Torch|^Compiled|^detach"
_DEVICE_TYPES = {0: "cpu", 1: "cuda", 6: "cuda", 9: "xla", 12: "xpu", 13: "mps", 15: "hpu", 19: "mtia"}


def _sorted_ranges(
    table: pl.DataFrame, origin: int, *ties: str | pl.Expr, without: tuple[str, ...] = ()
) -> pl.DataFrame:
    columns = table.to_dict()
    start = columns.pop("start") - origin
    end = start + columns.pop("duration")
    columns = {"track": columns["track"], "start": start, "end": end, "name": columns["name"]} | columns
    order = _order(table_of(columns), ["track", "start"], [-pl.col("end"), *ties, "name"])
    return _in_order({name: one for name, one in columns.items() if name not in without}, order)


def _order(table: pl.DataFrame, keys: list[str], ties: list[str | pl.Expr]) -> NDArray[np.int64]:
    """The rows by keys, then ties. A sort by many columns needs much memory, so only tied rows get one."""
    columns = [table[key].to_numpy() for key in keys]
    order = np.lexsort(columns[::-1])
    same = np.logical_and.reduce([np.diff(column.take(order)) == 0 for column in columns])
    if same.any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        rows = order[tied]
        order[tied] = rows[table[rows].select(pl.arg_sort_by(*keys, *ties)).to_series().to_numpy()]
    return order


def _in_order(columns: dict[str, pl.Series], order: NDArray[np.int64]) -> pl.DataFrame:
    """One column at a time, with text as strings. Columns with no values share their memory."""
    rows = pl.Series(order.astype(np.uint32))
    absent = cache(lambda dtype: nulls(dtype, len(rows)))
    ordered = {}
    for name, column in columns.items():
        dtype = column.dtype
        if column.null_count() == len(column):
            ordered[name] = absent(pl.String if isinstance(dtype, pl.Enum) else type(dtype))
        elif isinstance(dtype, pl.Enum):  # A cast would copy each text, where this points to it.
            ordered[name] = dtype.categories[column.to_physical()[rows]]
        else:
            ordered[name] = column[rows]
    return table_of(ordered)


def host_table(raw: pl.DataFrame, origin: int) -> pl.DataFrame:
    kind, names = pl.col("kind"), Texts(raw["name"])
    is_label = names.matching(_ALWAYS_LABELS)
    if not (raw["kind"] == "label").any():  # before 2022 labels had the operators' category
        plain = ~names.matching(_OPERATORS_WITHOUT_NAMESPACE) & (raw["sequence"].fill_null(-1).to_numpy() < 0)
        is_label |= Texts(raw["category"]).matching("^Operator$") & plain
    label = pl.lit("label", raw["kind"].dtype)
    table = raw.with_columns(
        kind=pl.when(kind == "operator", pl.Series(is_label)).then(label).otherwise(kind),
        dims=pl.coalesce("dims", "old_dims"),
        bytes=pl.coalesce("bytes", "size"),
        sequence=pl.when(pl.col("sequence") >= 0).then("sequence"),
        stack=pl.when(pl.Series(Texts(raw["stack"]).matching("."))).then("stack"),
        is_inner=~names.matching("^autograd::engine"),
    ).drop("old_dims", "size", "category")
    # Ranges with equal times nest as they were opened, which the id tells; failing that, by their kind.
    ties = (kind == "runtime", "external_id", kind != "label", "is_inner", "correlation")
    return _sorted_ranges(table, origin, *ties, without=("external_id", "is_inner"))


def frames_table(raw: pl.DataFrame, origin: int) -> pl.DataFrame:
    return _sorted_ranges(raw.drop("kind", "category"), origin, "python_id", without=("python_id",))


def split_device_events(work: pl.DataFrame, extras: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """MTIA has one category for its kernels, its copies and its waiting."""
    mtia = Texts(work["category"]).matching("^mtia_ccp_events$")
    if not mtia.any():
        return work, extras
    names = Texts(work["name"])
    waits, is_copy = (pl.Series(mtia & names.matching(one)) for one in ("^event_(wait|record)", "^dma_"))
    waiting = work.filter(waits).select(name for name in extras.columns if name in work)
    extras = pl.concat([extras, waiting], how="diagonal")
    kind = pl.when(is_copy).then(pl.lit("copy", work["kind"].dtype)).otherwise("kind")
    return work.with_columns(kind=kind).filter(~waits), extras


def work_table(raw: pl.DataFrame, origin: int, pids: list[str]) -> pl.DataFrame:
    pid = pl.lit(pl.Series(pids, dtype=pl.String).cast(pl.Int64, strict=False)).gather(pl.col("track"))
    table = raw.with_columns(bytes=pl.coalesce("bytes", "size"), device=pl.coalesce("device", pid))
    return _sorted_ranges(table.drop("size", "category"), origin, "correlation")


def extras_table(raw: pl.DataFrame, origin: int) -> pl.DataFrame:
    # For "no stream" and "an event recorded before the trace", Kineto writes -1, signed or as a uint32.
    known = [pl.when(~pl.col(name).is_in([-1, 2**32 - 1])).then(name) for name in SYNC_COLUMNS]
    return _sorted_ranges(raw.drop("kind").with_columns(known), origin, "category", "correlation")


def memory_table(raw: pl.DataFrame, origin: int) -> pl.DataFrame:
    """Columns: track, time, device, address, bytes (negative for a free), allocated, reserved, failed,
    and what only a snapshot has: the ORIGIN_COLUMNS, and the device's `free` memory at a failure.
    """
    code = pl.col("device_type") * 2**16 + pl.col("device_id").fill_null(0).clip(0, 2**16 - 1)
    table = raw.select(
        "track",
        "index",
        time=pl.col("start") - origin,
        device=code,
        address="address",
        bytes="change",
        allocated="allocated",
        reserved="reserved",
        failed=Texts(raw["name"]).matching("OutOfMemory"),
    ).drop_nulls(["device", "bytes"])
    names = {code: _device_name(*divmod(code, 2**16)) for code in table["device"].unique()}
    table = table.with_columns(
        pl.col("device").replace_strict(names, return_dtype=pl.Enum(sorted(set(names.values()))))
    )
    table = _in_order(
        table.to_dict(),
        _order(table, ["time"], ["index", "bytes", "address", "allocated", "device", "track"]),
    )
    if table["index"].has_nulls() and not table["allocated"].has_nulls():
        table = _chain_ties(table)
    unknown = dict.fromkeys(ORIGIN_COLUMNS, pl.lit(None, pl.String))
    return (
        table.drop("index").cast({"device": pl.String}).with_columns(**unknown, free=pl.lit(None, pl.Int64))
    )


def _device_name(device_type: int, index: int) -> str:
    name = _DEVICE_TYPES.get(device_type, f"device{device_type}")
    return name if name == "cpu" else f"{name}:{index}"


def _chain_ties(table: pl.DataFrame) -> pl.DataFrame:
    """Orders events of one instant so that each total follows from the one before."""
    table = table.sort("device", maintain_order=True)
    after = table["allocated"].to_numpy()
    before = after - table["bytes"].to_numpy()
    order = np.arange(table.height)
    runs = table.select(pl.struct("device", "time").rle().struct.field("len")).to_series().to_numpy()
    ends = np.cumsum(runs, dtype=np.int64)
    tied = (runs > 1) & (runs < 100)
    for first, end in zip(ends[tied] - runs[tied], ends[tied], strict=True):
        waiting = list(range(first, end))
        total = after[order[first - 1]] if first else before[first:end].min()
        for position in range(first, end):
            row = next((row for row in waiting if before[row] == total), waiting[0])
            waiting.remove(row)
            order[position], total = row, after[row]
    return table[order].sort("time", maintain_order=True)
