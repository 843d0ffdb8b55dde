"""Time by call stack: threads, Python frames, operators, runtime calls and device work in one tree."""

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, among, gather, take
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.profile.source.stacks import CallTree
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.step.query import Query, Selection, grouping, per_step_means
from tb_trainprof.trace import names
from tb_trainprof.units import NS_PER_MS

_COLUMNS = ("track", "start", "end", "name")


def time_by_stack(analysis: Analysis, query: Query) -> tuple[CallTree, Ints]:
    """The tree, and each node's self time on the host or, with `by="device"`, on the device."""
    on_device = grouping(query, "host", "device") == "device"
    selection, calls, tree = Selection(analysis, query), _calls(analysis), CallTree()
    threads = tree.grow(np.full(len(calls), NONE), gather(_track_names(analysis), calls.track))
    outermost = calls.column("stack", np.where(calls.parent < 0, calls.rows, NONE))
    nodes = tree.add_ranges(calls, tree.add_arguments(outermost, threads))
    host_row = calls.table["row"].to_numpy()
    if on_device:
        work, rows = analysis.work, np.flatnonzero(selection.work_rows)
        node_of_host_row = np.full(len(analysis.host), NONE)
        node_of_host_row[host_row[host_row >= 0]] = nodes[host_row >= 0]
        nodes = tree.grow(take(node_of_host_row, work.launch[rows], NONE), work.column("name", rows))
        times = (work.end - work.start)[rows]
    else:
        chosen = selection.host_time
        total = calls.end - calls.start if chosen is None else chosen.time_within(calls.start, calls.end)
        counts = among(calls.track, analysis.host.track[analysis.host.on_training_threads])
        if query.module is not None or query.operator is not None:
            counts &= take(selection.host_rows, host_row, False)
        times = calls.own_share(total) * counts
    return tree, np.bincount(nodes, times, tree.size).astype(np.int64)


def flame_graph(analysis: Analysis, query: Query, most: int) -> pl.DataFrame:
    """The widest nodes, parents first. Columns: node, parent, name, self_ms, total_ms, kind."""
    tree, own = time_by_stack(analysis, query)
    total = np.append(own, 0)
    for level in reversed(tree.levels):
        np.add.at(total, level["parent"].to_numpy(), total[level["node"].to_numpy()])
    nodes = tree.table().with_columns(self_ms=own / NS_PER_MS, total_ms=total[:-1] / NS_PER_MS)
    widest = (
        nodes.filter(pl.col("total_ms") > 0).sort("total_ms", "node", descending=[True, False]).head(most)
    )
    name, host = pl.col("name"), analysis.host
    kinds = {
        "module": name.str.contains(names.MODULE),
        "operator": name.is_in(host.table["name"].filter(host.is_operator).unique().implode()),
        "device": name.is_in(analysis.work.table["name"].unique().implode()),
        "user": name.str.contains(names.PYTHON_FILE) & ~name.str.contains(names.LIBRARY_FRAME),
    }
    tests = [pl.when(test).then(pl.lit(kind)) for kind, test in kinds.items()]
    return per_step_means(widest.with_columns(kind=pl.coalesce(*tests, pl.lit("library"))), analysis, query)


def _calls(analysis: Analysis) -> Ranges:
    """Labels are left out: one begins inside a Python call and ends inside another, so they do not nest."""
    host = analysis.host
    frames = analysis.frames.table.select(
        *_COLUMNS, stack=pl.lit(None, pl.String), row=pl.lit(NONE, pl.Int64)
    )
    calls = host.table.select(*_COLUMNS, "stack", row=host.rows).filter(~host.is_label)
    both = pl.concat([frames, calls])
    return Ranges(both.sort("track", "start", "end", descending=[False, False, True], maintain_order=True))


def _track_names(analysis: Analysis) -> pl.Series:
    return pl.Series(analysis.trace.header.tracks, dtype=pl.String)
