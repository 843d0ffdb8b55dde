"""Raw tables to the ones in `Trace`: the same columns and order from every torch version and vendor."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tb_trainprof.trace.schema import SYNC_COLUMNS
from tb_trainprof.trace.tables import ORIGIN_COLUMNS

_ALWAYS_LABELS = r"^(ProfilerStep#|Optimizer\.|enumerate\(Data|[a-z]*ccl:[^:]|gloo:)"
_OPERATORS_WITHOUT_NAMESPACE = r"::|Backward\d*$|^record_param_comms$|^triton_|^Torch|^Compiled|^detach"
_DEVICE_TYPES = {0: "cpu", 1: "cuda", 6: "cuda", 9: "xla", 12: "xpu", 13: "mps", 15: "hpu", 19: "mtia"}


def _sorted_ranges(table: pl.DataFrame, origin: int, *ties: str | pl.Expr) -> pl.DataFrame:
    start = pl.col("start") - origin
    table = table.with_columns(start=start, end=start + pl.col("duration"))
    first = ["track", "start", "end", "name"]
    order = _order(table, ["track", "start"], [-pl.col("end"), *ties, "name"])
    return _in_order(table.select(*first, pl.exclude(*first, "duration")), order)


def _order(table: pl.DataFrame, keys: list[str], ties: list[str | pl.Expr]) -> NDArray[np.int64]:
    """The rows by keys, then ties. A sort by many columns needs much memory, so only tied rows get one."""
    columns = [table[key].to_numpy() for key in keys]
    order = np.lexsort(columns[::-1])
    same = np.logical_and.reduce([np.diff(column[order]) == 0 for column in columns])
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same)) if same.any() else order[:0]
    rows = order[tied]
    order[tied] = rows[table[rows].select(pl.arg_sort_by(*keys, *ties)).to_series().to_numpy()]
    return order


def _in_order(table: pl.DataFrame, order: NDArray[np.int64]) -> pl.DataFrame:
    """One column at a time, with text as strings. A column with no values takes no memory."""
    rows = pl.Series(order, dtype=pl.UInt32)
    columns = []
    for column in table:
        dtype = pl.String() if column.dtype == pl.Enum else column.dtype
        if column.null_count() == len(column):
            columns.append(pl.Series(column.name, dtype=dtype).clear(len(column)))
        elif isinstance(
            kept := column.dtype, pl.Enum
        ):  # A cast would copy each text, where this points to it.
            columns.append(kept.categories[column.to_physical()[rows]].alias(column.name))
        else:
            columns.append(column[rows])
    return pl.DataFrame(columns)


def matches(table: pl.DataFrame, column: str, pattern: str) -> pl.Expr:
    """Tests each distinct text once."""
    texts = table[column].unique()
    return pl.col(column).is_in(texts.filter(texts.cast(pl.String).str.contains(pattern)).implode())


def host_table(raw: pl.DataFrame, origin: int) -> pl.DataFrame:
    kind = pl.col("kind")
    is_label = matches(raw, "name", _ALWAYS_LABELS)
    if not (raw["kind"] == "label").any():  # before 2022 labels had the operators' category
        plain = ~matches(raw, "name", _OPERATORS_WITHOUT_NAMESPACE) & (pl.col("sequence").fill_null(-1) < 0)
        is_label |= matches(raw, "category", "^Operator$") & plain
    table = raw.with_columns(
        kind=pl.when((kind == "operator") & is_label)
        .then(pl.lit("label", raw["kind"].dtype))
        .otherwise(kind),
        dims=pl.coalesce("dims", "old_dims"),
        bytes=pl.coalesce("bytes", "size"),
        sequence=pl.when(pl.col("sequence") >= 0).then("sequence"),
        stack=pl.when(matches(raw, "stack", ".")).then("stack"),
    ).drop("old_dims", "size", "category")
    # Ranges with equal times nest as they were opened, which the id tells; failing that, by their kind.
    is_wrapper = matches(raw, "name", "^autograd::engine")
    ties = (kind == "runtime", "external_id", kind != "label", ~is_wrapper, "correlation")
    return _sorted_ranges(table, origin, *ties).drop("external_id")


def frames_table(raw: pl.DataFrame, origin: int) -> pl.DataFrame:
    return _sorted_ranges(raw.drop("kind", "category"), origin, "python_id").drop("python_id")


def split_device_events(work: pl.DataFrame, extras: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """MTIA has one category for its kernels, its copies and its waiting."""
    mtia = matches(work, "category", "^mtia_ccp_events$")
    waits = mtia & matches(work, "name", "^event_(wait|record)")
    is_copy = mtia & matches(work, "name", "^dma_")
    waiting = work.filter(waits).select(name for name in extras.columns if name in work)
    extras = pl.concat([extras, waiting], how="diagonal")
    kind = pl.when(is_copy).then(pl.lit("copy", work["kind"].dtype)).otherwise("kind")
    return work.filter(~waits).with_columns(kind=kind), extras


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
        failed=matches(raw, "name", "OutOfMemory"),
    ).drop_nulls(["device", "bytes"])
    names = {code: _device_name(*divmod(code, 2**16)) for code in table["device"].unique()}
    table = table.with_columns(
        pl.col("device").replace_strict(names, return_dtype=pl.Enum(sorted(set(names.values()))))
    )
    table = _in_order(
        table, _order(table, ["time"], ["index", "bytes", "address", "allocated", "device", "track"])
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
