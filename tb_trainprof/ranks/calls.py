"""One rank's collectives: the kernels or gloo ranges that ran them, each tied to its call."""

from functools import cache

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, Mask, among, gather, take
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import Spans, sorted_edges
from tb_trainprof.events.messages import Clues, Message, kind_of, read_message
from tb_trainprof.events.phase import Phase
from tb_trainprof.ranks.call_groups import with_inferred_groups, with_recorded_groups
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import names, vendors

_MESSAGE = dict.fromkeys(Message._fields, pl.Int64) | {"kind": pl.String}
_ARGUMENTS = ("collective", "elements_in", "elements_out", "dtype", "group_size", "group", "members", "peer")


def find_collectives(analysis: Analysis) -> pl.DataFrame:
    """In the order of the calls: `start`, `end`, `called`, `exposed` (all ns), `step` (an index), `phase`,
    the fields of `Message`, `group`, `members` (as JSON), `peer` (a global rank), `lane` (its stream or
    thread), `source`, `gloo`, `call_row` (of the host) and `in_layer` (called by the model's own forward or
    backward). Without collectives it has no columns.

    Calls that were coalesced into one kernel each have a row, with that kernel's times. A gloo send or
    receive starts when its thread blocks for it.
    """
    host = analysis.host
    finders = [(_kernels, np.flatnonzero(analysis.work.is_collective)), (_gloo_ranges, analysis.gloo.ranges)]
    parts = [find(analysis, rows) for find, rows in finders if len(rows)]
    if not parts:
        return pl.DataFrame()
    table = pl.concat(parts, how="diagonal").sort("called", "start", "end", maintain_order=True)
    call, label = table["call"].to_numpy(), table["label"].to_numpy()
    table = with_recorded_groups(table, analysis).with_columns(
        call=host.column("name", call),
        call_dims=host.column("dims", call),
        call_inputs=host.column("inputs", call),
        label=host.column("name", label),
        label_dims=host.column("dims", label),
        label_dtypes=host.column("dtypes", label),
    )
    groups, world_size = analysis.trace.header.groups, analysis.trace.header.world_size
    sizes = set(groups.values()) or {2} & {world_size}  # two ranks can form no smaller group that talks
    usual_size = sizes.pop() if len(sizes) == 1 else None
    read = cache(lambda clues: read_message(Clues(*clues), usual_size))
    messages = pl.DataFrame(
        [read(clues) for clues in table.select(Clues._fields).iter_rows()], schema=_MESSAGE, orient="row"
    )
    table = with_inferred_groups(table.with_columns(*messages), analysis.trace.header)
    site, phase = table["site"].to_numpy(), table["phase"].to_numpy()
    # Hooks on gradients run in the node that stores them, or before 2022 between the nodes.
    node = take(host.nearest(host.is_node), site, NONE)
    in_hook = take(host.named("AccumulateGrad"), node, True) & (phase == Phase.BACKWARD)
    waits = analysis.attribution.phases.where(Phase.COMMUNICATION) & analysis.windows
    return table.select(
        "start",
        "end",
        "called",
        "step",
        "phase",
        "gloo",
        "lane",
        "members",
        "peer",
        *Message._fields,
        "group",
        source=_sources(host, site, messages["kind"], in_hook),
        in_layer=among(phase, (Phase.FORWARD, Phase.BACKWARD)) & ~in_hook,
        call_row=gather(pl.Series(host.rows), call),
        exposed=_share_out(waits, table["start"].to_numpy(), table["end"].to_numpy()),
    )


def _kernels(analysis: Analysis, rows: Ints) -> pl.DataFrame:
    host, work = analysis.host, analysis.work
    posts, shared = _coalesced_calls(analysis, rows)
    rows = np.setdiff1d(rows, shared)
    site, rows = np.append(work.launch[rows], posts), np.append(rows, shared)
    launch, start = work.launch[rows], work.start[rows]
    is_alone = site == launch
    described = take(host.nearest(host.table["collective"].is_not_null().to_numpy()), site, NONE)
    own = np.where(is_alone, rows, NONE)
    of_kernel, of_call = work.columns(_ARGUMENTS, own), host.columns(_ARGUMENTS, described)
    unlaunched_step = np.where(work.is_older[rows], NONE, analysis.windows.index_at(start))
    return pl.select(
        *(
            first.zip_with(first.is_not_null(), second)
            for first, second in zip(of_kernel, of_call, strict=True)
        ),
        kernel=work.column("name", rows),
        start=start,
        end=work.end[rows],
        called=np.where(
            launch >= 0, take(host.start, site, NONE), np.where(work.is_older[rows], NONE, start)
        ),
        step=np.where(launch >= 0, work.step[rows], unlaunched_step),
        phase=np.where(launch >= 0, work.phase[rows], Phase.OTHER),
        site=site,
        call=take(host.nearest(host.named(names.COLLECTIVE_CALL)), site, NONE),
        label=take(host.nearest(host.named(names.COLLECTIVE_LABEL)), site, NONE),
        lane=work.track[rows],
        gloo=False,
    )


def _coalesced_calls(analysis: Analysis, kernels: Ints) -> tuple[Ints, Ints]:
    """The calls that launch nothing themselves, and the kernel that runs each.

    In `batch_isend_irecv`, NCCL only notes each call. One bare launch on the same thread then runs them all.
    """
    host, work = analysis.host, analysis.work
    kinds = [name for name in set(host.table["collective"].drop_nulls()) if kind_of(name)]
    is_call = host.where(pl.col("collective").is_in(pl.Series(kinds, dtype=pl.String).implode()))
    is_call |= host.named(r"^c10d::(send|recv_)$|^[a-z]*ccl:(send|recv)")
    launches = host.is_runtime & host.named(vendors.KERNEL_LAUNCH)
    in_call = host.within(is_call | host.named(names.COLLECTIVE_CALL))
    is_bare = analysis.launches.of(work.is_collective) & ~in_call
    if not (is_bare.any() and is_call.any()):
        return kernels[:0], kernels[:0]
    innermost = is_call & (host.subtree_sums(is_call.astype(np.int64)) == 1)
    posts = innermost & ~host.holds(launches | analysis.launches.of(work.is_collective))
    posts &= ~host.where(pl.col("group_size") == 1)  # alone in its group, it runs nothing
    posts[analysis.gloo.sites] = False
    rows, ends = np.flatnonzero(posts), np.flatnonzero(launches | is_bare)
    launch = take(ends, np.searchsorted(ends, rows), NONE)
    kernel_of = np.full(len(host) + 1, NONE)
    kernel_of[work.launch[kernels]] = kernels
    runs = take(is_bare, launch, False) & (take(host.track, launch, NONE) == host.track[rows])
    return rows[runs], kernel_of[launch[runs]]


def _gloo_ranges(analysis: Analysis, rows: Ints) -> pl.DataFrame:
    host, site = analysis.host, analysis.gloo.sites
    return pl.select(
        *host.columns(_ARGUMENTS, rows),
        kernel=pl.lit(None, pl.String),
        start=analysis.gloo.start,
        end=host.end[rows],
        called=host.start[site],
        step=analysis.steps.index_at(host.start[site]),
        phase=analysis.host_phases.at(host.start[site]),
        site=site,
        call=analysis.gloo.calls,
        label=rows,
        lane=host.track[rows],
        gloo=True,
    )


def _sources(host: Host, site: Ints, kind: pl.Series, in_hook: Mask) -> pl.Expr:
    def within(ranges: Mask) -> pl.Series:
        return pl.Series(take(host.within(ranges), site, False))

    reduces = (kind == "all_reduce") & pl.Series(in_hook)
    # DDP's forward also holds the model's own calls.
    shares_buffers = (kind == "broadcast") & within(host.named(names.DDP))
    return (
        pl.when(within(host.named(names.FSDP2)))
        .then(pl.lit("FSDP2"))
        .when(within(host.named(names.FSDP_HOOK)))
        .then(pl.lit("FSDP"))
        .when((reduces & bool(host.named(names.DDP).any())) | shares_buffers)
        .then(pl.lit("DDP"))
    )


def _share_out(waits: Spans, start: Ints, end: Ints) -> pl.Series:
    """Collectives that run together share a wait evenly. A wait while none runs is for the next to start."""
    edges = sorted_edges(start, end, waits.edges)
    first, stop = np.searchsorted(edges, start), np.searchsorted(edges, end)
    changes = np.bincount(first, minlength=len(edges)) - np.bincount(stop, minlength=len(edges))
    running, waited = np.cumsum(changes)[:-1], waits.time_within(edges[:-1], edges[1:])
    so_far = np.append(0, np.cumsum(np.where(running > 0, waited / np.maximum(running, 1), 0)))
    shares = so_far[stop] - so_far[first]
    order = np.argsort(start, kind="stable")
    following = np.minimum(np.searchsorted(start[order], edges[1:][running == 0]), len(order) - 1)
    np.add.at(shares, order[following], waited[running == 0])
    return pl.Series(shares)
