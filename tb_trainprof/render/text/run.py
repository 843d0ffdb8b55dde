"""A run of several ranks for the terminal. It is as long for a thousand ranks as for sixteen."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType

from tb_trainprof.ranks.result import Rank, RunSummary
from tb_trainprof.render.text.summary import SHORT_NAMES, render_finding, render_summary
from tb_trainprof.render.text.terminal import literal, new_table, section
from tb_trainprof.summary import PHASES, TraceSummary
from tb_trainprof.units import format_bytes, format_count, format_names

_MAX_RANKS = 16
_MAX_COLLECTIVES = 5


def render_run(run: RunSummary, traces: list[TraceSummary]) -> RenderableType:
    """All ranks side by side, then one trace in full: the straggler's, or else the first rank's."""
    parts: list[RenderableType] = [literal(f"{run.run} · all ranks", "bold"), ""]
    parts += [literal(run.headline, "bold"), ""]
    if run.layout and run.layout.text not in run.headline:
        parts += [literal(f"Layout: {run.layout.text}" if run.layout.sizes else run.layout.text, "dim"), ""]
    parts += section("Time per step on each rank, in ms", *_ranks(run))
    if run.collectives:
        parts += section("Collectives per step, in ms", *_collectives(run))
    if run.findings:
        findings = (render_finding(number, one) for number, one in enumerate(run.findings, start=1))
        parts += section("Findings across ranks", *findings)
    if run.warnings:
        parts += section("Warnings", Group(*(literal(one.message, "yellow") for one in run.warnings)))

    named = {finding.rank for finding in run.findings} - {None}
    rank = next((rank for rank in run.ranks if rank.rank in named), run.ranks[0])
    shown = next(one for one in traces if one.path == rank.path and one.rank in (rank.rank, None))
    if elsewhere := list(_only_elsewhere(shown, traces)):
        parts += section("In other traces than the one below", Group(*elsewhere))
    note = f"One of {len(traces):,} traces follows. For another: trainprof summary FILE"
    return Group(*parts, literal(note, "dim"), "", render_summary(shown))


def _ranks(run: RunSummary) -> Iterator[RenderableType]:
    ranks = run.ranks
    phases = [name for name in PHASES if any(rank.phases_ms[name] for rank in ranks)]
    staged = ["stage"] * any("stages" in rank.place for rank in ranks)
    columns = (
        "rank",
        *staged,
        "total",
        *(SHORT_NAMES.get(name, name) for name in phases),
        "keeps others waiting",
    )
    table = new_table(*columns, numbers=range(1, len(columns)))
    latest = sorted(range(len(ranks)), key=lambda row: -(ranks[row].late_ms or 0))[:_MAX_RANKS]
    for rank in (ranks[row] for row in sorted(latest)):
        times = (rank.total_ms, *(rank.phases_ms[name] for name in phases), rank.late_ms)
        stage = [_number(rank.place.get("stages"), 0) for _ in staged]
        table.add_row(literal(_label(rank)), *stage, *map(_number, times))
    yield table
    peer = "a typical rank" + " of its stage" * len(staged)
    notes = [f"keeps others waiting: how much longer {peer} waits than this one"]
    if len(ranks) > _MAX_RANKS:
        notes.append(f"These are the {_MAX_RANKS} latest of {len(ranks):,}; trainprof table ranks has all.")
    yield Group(*(literal(note, "dim") for note in notes))


def _collectives(run: RunSummary) -> Iterator[RenderableType]:
    columns = ("kind", "phase", "group", "size", "calls", "total", "not overlapped", "waiting", "bus GB/s")
    table = new_table(*columns, numbers=range(3, len(columns)))
    for row in run.collectives[:_MAX_COLLECTIVES]:
        size = "-" if row.bytes is None else format_bytes(row.bytes)
        figures = (row.calls, row.total_ms, row.exposed_ms, row.waiting_ms)
        names = (literal(row.kind), row.phase, literal(row.group or "-"), size)
        table.add_row(*names, *map(_number, figures), _number(row.bus_gb_per_s, 2))
    yield table
    if rest := run.collectives[_MAX_COLLECTIVES:]:
        yield literal(f"… {format_count(len(rest), 'more row')}; trainprof table collectives has all.", "dim")


def _only_elsewhere(shown: TraceSummary, traces: list[TraceSummary]) -> Iterator[RenderableType]:
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for trace in traces:
        for code in _remarks(trace):
            places[code][trace.worker if trace.rank is None else f"rank {trace.rank}"] = None
    for code, names in places.items():
        if code not in _remarks(shown):
            yield literal(f"{code}: {format_names(list(names))}")


def _remarks(trace: TraceSummary) -> list[str]:
    serious = [finding.rule for finding in trace.findings if finding.severity != "low"]
    return [*serious, *(warning.code for warning in trace.warnings)]


def _label(rank: Rank) -> str:
    return rank.worker if rank.rank is None else str(rank.rank)


def _number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{round(value, digits) + 0.0:,.{digits}f}"  # never "-0.0"
