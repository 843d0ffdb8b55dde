"""Takes apart a file into which the traces of several processes were merged."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tb_trainprof.trace import vendors
from tb_trainprof.trace.collect import Collector
from tb_trainprof.trace.decode import TrackKey

Tables = dict[str, pl.DataFrame]

_RANK = re.compile(r"(?i)rank[\W_]*(\d{1,9})")
# A GPU is one process's if that process launched this share of what any of them launched on it.
_NEARLY_ALL = 0.9


class Part(NamedTuple):
    tables: Tables
    rank: int | None
    is_guessed: bool = False  # some of its kernels could be another process's


def split_merged(tables: Tables, collector: Collector) -> list[Part]:
    """Empty if the file is one process's."""
    parts = _by_rank(tables, collector.tracks) or list(_by_process(tables, collector))
    return [part for part in parts if any(table.height for table in part.tables.values())]


def _by_rank(tables: Tables, tracks: dict[TrackKey, int]) -> list[Part]:
    """Where most host events say which rank they are from."""
    of_process = {pid: rank for pid, _, rank in tracks if rank is not None}
    stated = [track for (_, _, rank), track in tracks.items() if rank is not None]
    ranks = {rank for _, _, rank in tracks if rank is not None}
    if len(ranks) < 2 or 2 * tables["host"]["track"].is_in(stated).sum() < tables["host"].height:
        return []
    rank_of = {
        track: of_process.get(pid) if rank is None else rank for (pid, _, rank), track in tracks.items()
    }
    return [Part(_on(tables, [t for t in rank_of if rank_of[t] == rank]), rank) for rank in sorted(ranks)]


def _by_process(tables: Tables, collector: Collector) -> Iterator[Part]:
    tracks_in_use = np.flatnonzero(np.bincount(tables["host"]["track"].to_numpy()))
    pid_of = pl.Series([pid for pid, _, _ in collector.tracks], dtype=pl.String)
    if len(set(pid_of[tracks_in_use])) < 2:
        return
    host = tables["host"].select("track", "kind", "start", "correlation", "name")
    operators = host.filter(kind="operator")
    busy = operators if operators.height else host.filter(kind="runtime")
    processes = sorted(set(pid_of.gather(busy["track"].unique())), key=lambda pid: (len(pid), pid))
    if len(processes) < 2:
        return
    calls = host.select("correlation", call="name", launched="start", process=pid_of.gather(host["track"]))
    calls = calls.filter(pl.col("correlation") > 0).unique(["correlation", "process"])
    gpus = pid_of.gather(tables["work"]["track"])
    work = tables["work"].select("correlation", "start", "name", "kind", gpu=gpus)
    owner_of = _owners_of_gpus(work, calls, processes)
    owners = work["gpu"].replace_strict(owner_of, default=None, return_dtype=pl.String)
    is_guessed = owners.has_nulls()
    if is_guessed:
        as_written = pid_of.gather(busy["track"]).rle().struct.field("value")
        if len(as_written) == len(processes):
            owners = owners.fill_null(_owners_by_file_order(work, calls, as_written.to_list()))
        owners = owners.fill_null(_owners_of_kernels(work, calls)).fill_null(processes[0])
    streams = set(tables["work"]["track"].unique())  # A GPU's pid can equal a process's.
    track_owners = [owner_of.get(pid) if track in streams else pid for track, pid in enumerate(pid_of)]
    for process in processes:
        tracks = [track for track, owner in enumerate(track_owners) if owner == process]
        own = _on(tables, tracks) | {"work": tables["work"].filter(owners == process)}
        rank = _RANK.search(f"{process} {collector.process_names.get(process, '')}")
        yield Part(own, int(rank[1]) if rank else None, is_guessed)


def _on(tables: Tables, tracks: list[int]) -> Tables:
    return {name: table.filter(np.isin(table["track"].to_numpy(), tracks)) for name, table in tables.items()}


def _owners_of_gpus(work: pl.DataFrame, calls: pl.DataFrame, processes: list[str]) -> dict[str, str]:
    """Ranks count their correlation ids alike, but only the true launches all come before their kernels.

    A GPU that several processes call theirs, as each does its GPU 0 on separate machines, is left out.
    """
    launches = work.group_by("gpu", "correlation").agg(
        pl.min("start"), repeats=pl.col("name").is_duplicated().all()
    )
    launches = launches.join(calls, on="correlation", how="semi")
    delay = pl.col("start") - pl.col("launched")
    scores = (
        launches.with_columns(total=pl.len().over("gpu"))
        .filter(pl.mean("repeats").over("gpu") < 0.5)
        .join(calls, on="correlation")
        .group_by("gpu", "process")
        .agg(share=pl.len() / pl.first("total"), in_time=(delay >= 0).sum(), delay=delay.min().abs())
        .filter(pl.col("share") >= _NEARLY_ALL, pl.col("process").is_in(processes))
        .with_columns(misses=pl.max("in_time").over("gpu") - pl.col("in_time"))
        .sort("misses", "delay", "gpu", "process")
    )
    owner_of: dict[str, str] = {}
    pairs = scores.select("gpu", "process").rows()
    for gpu, process in pairs:  # One GPU each, before any process gets a second.
        if gpu not in owner_of and process not in owner_of.values():
            owner_of[gpu] = process
    return dict(reversed(pairs)) | owner_of


def _owners_by_file_order(work: pl.DataFrame, calls: pl.DataFrame, processes: list[str]) -> pl.Series:
    """Where each process's events follow the last one's, the records with one id do so too."""
    call, same = pl.col("call").cast(pl.String), ("correlation", "kind")
    kind = call.str.extract("Mem(cpy|set)").replace({"cpy": "copy", "set": "memset"}).fill_null("kernel")
    launches = calls.filter(call.str.contains(vendors.LAUNCH)).with_columns(kind=kind)
    launches = launches.sort(pl.col("process").cast(pl.Enum(processes), strict=False))
    place = {"turn": pl.int_range(pl.len()).over(same), "count": pl.len().over(same)}
    rows = work.with_columns(pl.col("kind").cast(pl.String)).with_columns(**place)
    rows = rows.join(launches.with_columns(**place), on=[*same, *place], how="left", maintain_order="left")
    # Kernels that were launched before the recording come first among their process's.
    replays = calls.filter(call.str.contains(vendors.GRAPH_LAUNCH))["correlation"].implode()
    owner = pl.col("process").backward_fill().over("kind")
    return rows.select(pl.when(~pl.col("correlation").is_in(replays)).then(owner)).to_series()


def _owners_of_kernels(work: pl.DataFrame, calls: pl.DataFrame) -> pl.Series:
    """Where several processes used one id, the earlier kernel goes to the earlier launch."""
    is_launch = pl.col("call").cast(pl.String).str.contains(vendors.LAUNCH).fill_null(False)
    calls = calls.filter(is_launch | ~is_launch.any().over("correlation"))
    turn = pl.col("launched").rank("ordinal").over("correlation").cast(pl.Int64) - 1
    calls = calls.sort("process").with_columns(turn=turn, claims=pl.len().over("correlation"))
    claims = calls.select("correlation", "claims").unique()
    order = pl.col("start").rank("ordinal").cast(pl.Int64) - 1
    # A graph's kernels share an id, so there each name is dealt out by itself.
    one_each = pl.len().over("correlation") == pl.col("claims")
    turn = pl.when(one_each).then(order.over("correlation")).otherwise(order.over("correlation", "name"))
    rows = work.join(claims, on="correlation", how="left", maintain_order="left")
    rows = rows.with_columns(turn=turn % pl.col("claims"))
    return rows.join(calls, on=["correlation", "turn"], how="left", maintain_order="left")["process"]
