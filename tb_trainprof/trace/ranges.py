"""Gives each raw range its end, and leaves out those whose times cannot be true."""

from collections import defaultdict

import polars as pl

_SECOND = 10**9
# No recording is this long, so a time further than this from the others is damage.
_LONGEST_RECORDING = 7 * 86_400 * _SECOND


def pair_edges(edges: pl.DataFrame) -> pl.DataFrame:
    """The durations of ranges that were written as a B and an E event."""
    if edges.is_empty():
        return edges
    open_ranges: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    pairs = []
    ordered = edges.drop_nulls("start").sort("start", maintain_order=True)
    for track, time, name, begins in ordered.select("track", "start", "name", "begins").iter_rows():
        stack = open_ranges[track]
        if begins:
            stack.append((time, name))
        elif stack:
            named = (at for at in range(len(stack) - 1, -1, -1) if stack[at][1] == name)
            start, name = stack.pop(next(named, -1) if name else -1)
            pairs.append((track, start, name, time - start))
    schema = pl.Schema({"track": pl.Int32, "start": pl.Int64, "name": pl.String, "paired": pl.Int64})
    return pl.DataFrame(pairs, schema, orient="row").cast({"name": edges.schema["name"]})


def with_paired_durations(table: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    if pairs.is_empty():
        return table
    key = ["track", "start", "name"]
    nth = pl.int_range(pl.len()).over(key).alias("nth")
    joined = table.with_columns(nth).join(pairs.with_columns(nth), on=[*key, "nth"], how="left")
    return joined.with_columns(duration=pl.coalesce("duration", "paired")).drop("nth", "paired")


def without_bad_times(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    starts = pl.concat([table["start"] for table in tables.values()]).drop_nulls()
    if starts.is_empty():
        return {name: table.clear() for name, table in tables.items()}
    nonzero = starts.filter(starts != 0)
    median = int(nonzero.quantile(0.5, "higher") or 0)
    first = nonzero.to_numpy().min() if len(nonzero) else 0
    host_at_zero = (tables["host"]["start"] <= 0).any() or tables["host"].is_empty()
    kept = dict(tables)
    for name, table in tables.items():
        if table.is_empty():
            continue
        sound = pl.col("start").is_between(median - _LONGEST_RECORDING, median + _LONGEST_RECORDING)
        if name != "memory":
            sound &= pl.col("duration").is_between(0, _LONGEST_RECORDING)
        # Kineto writes 0 for a time that it did not get.
        if first > 60 * _SECOND or (name == "work" and not host_at_zero):
            sound &= pl.col("start") != 0
        mask = table.select(sound.fill_null(False)).to_series()
        kept[name] = table if mask.all() else table.filter(mask)
    return kept
