"""Turns all that was collected from a file into one `Trace` for each process in it."""

from functools import cache

import msgspec
import numpy as np
import polars as pl

from tb_trainprof.errors import TrainprofError
from tb_trainprof.summary import Notice
from tb_trainprof.trace import ascend, names, normalise
from tb_trainprof.trace.checks.check import checked
from tb_trainprof.trace.collect import Collector
from tb_trainprof.trace.groups import with_groups
from tb_trainprof.trace.header import damage_warnings, read_header, top_level
from tb_trainprof.trace.merged import Tables, split_merged
from tb_trainprof.trace.patterns import Texts
from tb_trainprof.trace.ranges import pair_edges, with_paired_durations, without_bad_times
from tb_trainprof.trace.tables import Header, Trace

_SHARED_GPU = Notice(
    "merged_processes",
    "The file merges processes whose GPUs have the same id, so a kernel may be credited to the wrong one. "
    "Open the original traces for exact GPU times.",
)


def assemble(collector: Collector) -> list[Trace]:
    header = read_header(top_level(collector.envelope, collector.counts))
    header.cut_off = collector.envelope.cut_off
    tables = _sound_tables(collector)
    if all(table.is_empty() for table in tables.values()):
        cause = "it is cut off before its first event" if header.cut_off else "it holds no events with times"
        raise TrainprofError(cause)
    header.warnings = damage_warnings(collector.counts, header.cut_off)
    parts = split_merged(tables, collector)
    if not parts:
        return [checked(_trace(tables, collector, header))]
    traces = []
    for part in parts:
        warnings = [*header.warnings, *[_SHARED_GPU] * part.is_guessed]
        own = msgspec.structs.replace(header, rank=part.rank, warnings=warnings)
        traces.append(checked(_trace(part.tables, collector, own)))
    return traces


def empty_trace(header: Header) -> Trace:
    """Every table with its columns, and no rows."""
    return _normalised(header, dict(_empty_raw_tables()))


def _sound_tables(collector: Collector) -> Tables:
    pairs = pair_edges(collector.take("edge"))
    extras, tasks, launches = ascend.split_tasks(collector.take("extra"), collector.take("flow"))
    work, extras = normalise.split_device_events(
        _with_rows(collector.take("kernel", "copy", "memset"), tasks), extras
    )
    ranges = {
        "host": _with_rows(collector.take("operator", "label", "runtime"), launches),
        "frames": collector.take("frame"),
        "work": work,
        "extras": extras,
    }
    raw = {name: with_paired_durations(table, pairs) for name, table in ranges.items()}
    raw["host"] = _transfers_apart(raw["host"], collector)
    raw["memory"] = collector.take("memory")
    sound = without_bad_times(raw)
    collector.counts["bad_times"] = sum(raw[name].height - sound[name].height for name in raw)
    return sound


def _transfers_apart(host: pl.DataFrame, collector: Collector) -> pl.DataFrame:
    """A gloo send or receive lasts from its post to its wait, and holds nothing that its thread does between.

    So these ranges get a track of their own.
    """
    is_transfer = pl.Series(Texts(host["name"]).matching(names.GLOO_TRANSFER))
    threads, apart = list(collector.tracks), {}
    for track in sorted(set(host["track"].filter(is_transfer))):
        pid, tid, rank = threads[track]
        key = (pid, f"{tid} gloo", rank)
        apart[track] = collector.tracks.setdefault(key, len(collector.tracks))
        collector.thread_names[key] = f"sends and receives of thread {tid}"
    if not apart:
        return host
    return host.with_columns(
        track=pl.when(is_transfer).then(pl.col("track").replace(apart)).otherwise("track")
    )


def _with_rows(table: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([table, more], how="diagonal") if more.height else table


def _trace(tables: Tables, collector: Collector, header: Header) -> Trace:
    """Empties `tables` as it goes, to free their memory."""
    # Tracks are numbered by their ids, so the order of the file's events does not show.
    used_by = {name: np.flatnonzero(np.bincount(table["track"].to_numpy())) for name, table in tables.items()}
    used = set(np.concatenate(list(used_by.values())).tolist())
    ids = {track: (str(pid), str(tid)) for (pid, tid, _), track in collector.tracks.items() if track in used}
    ordered = sorted(set(ids.values()), key=lambda pair: [(len(part), part) for part in pair])
    position = {pair: number for number, pair in enumerate(ordered)}
    numbers = np.array([position[ids[t]] if t in used else -1 for t in collector.tracks.values()], np.int32)
    for name in (name for name in tables if tables[name].height):
        tables[name] = tables[name].with_columns(track=numbers.take(tables[name]["track"].to_numpy()))

    origin = min(int(table["start"].to_numpy().min()) for table in tables.values() if table.height)
    streams = set(numbers[used_by["work"]].tolist())
    named = {(pid, tid): name.strip() for (pid, tid, _), name in collector.thread_names.items()}
    tracks = [
        f"device {pid} stream {tid}" if number in streams else named.get((pid, tid), f"thread {tid}")
        for number, (pid, tid) in enumerate(ordered)
    ]
    header = msgspec.structs.replace(
        header,
        origin_ns=origin,
        tracks=tracks,
        processes=[pid for pid, _ in ordered],
        threads=[tid for _, tid in ordered],
    )
    return _normalised(header, tables)


def _normalised(header: Header, tables: Tables) -> Trace:
    """Empties `tables` as it goes."""

    def table(name: str) -> pl.DataFrame:
        raw = tables.pop(name)
        return _normalised_table(name, raw, header) if raw.height else _empty_table(name).clone()

    return Trace(header, *map(table, ("host", "frames", "work", "memory", "extras")))


def _normalised_table(name: str, raw: pl.DataFrame, header: Header) -> pl.DataFrame:
    origin, job = header.origin_ns, (header.members, header.world_size)
    if name == "host":
        return with_groups(normalise.host_table(raw, origin), *job)
    if name == "work":
        return with_groups(normalise.work_table(raw, origin, header.processes), *job)
    plain = {
        "frames": normalise.frames_table,
        "memory": normalise.memory_table,
        "extras": normalise.extras_table,
    }
    return plain[name](raw, origin)


@cache
def _empty_table(name: str) -> pl.DataFrame:
    return _normalised_table(name, _empty_raw_tables()[name], Header(origin_ns=0))


@cache
def _empty_raw_tables() -> Tables:
    return _sound_tables(Collector())
