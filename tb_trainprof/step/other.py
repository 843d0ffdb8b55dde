"""What the time in a phase consists of, above all that in `other`."""

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, gather, take
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.labels import PHASE_LABELS
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import names, vendors

_NO_PIECES = pl.DataFrame(schema={"start": pl.Int64, "end": pl.Int64, "name": pl.String, "kind": pl.String})
_NO_PARTS = pl.DataFrame(schema={"name": pl.String, "kind": pl.String, "ns": pl.Int64})
_PYTHON = "Python code"
_PYTHON_AFTER = {
    Phase.DATA: f"{_PYTHON} after loading a batch",
    Phase.FORWARD: f"{_PYTHON} after the forward pass",
    Phase.BACKWARD: f"{_PYTHON} after backward()",
    Phase.OPTIMIZER: f"{_PYTHON} after optimizer.step()",
    Phase.EVALUATION: f"{_PYTHON} after a no-gradient model call",
}


def phase_pieces(analysis: Analysis, within: Spans, phase: Phase) -> pl.DataFrame:
    """Columns: start, end, name, and kind (operator, label, function, python or device)."""
    host, work, calls = analysis.host, analysis.work, analysis.frames.user_calls
    owned = within & analysis.attribution.phases.where(phase)
    if not len(owned):
        return _NO_PIECES
    threads = host.on_training_threads if phase == Phase.BACKWARD else host.on_main
    named = threads & (host.is_top_operator | host.is_label | (host.top_operator < 0))
    edges = [host.start[named], host.end[named], calls.start, calls.end, analysis.attribution.work_row.edges]
    pieces = owned.cut(np.concatenate([times[owned.contains(times)] for times in edges]))

    row = host.at(np.full(len(pieces), host.main_track), pieces.start)
    for track in np.unique(host.track[threads & ~host.on_main]):  # Autograd's, while the main one waits.
        there = host.at(np.full(len(pieces), track), pieces.start)
        row = np.where(there >= 0, there, row)
    work_row = analysis.attribution.work_row.at(pieces.start)
    on_device = work_row >= 0
    row = np.where(on_device, take(work.launch, work_row, NONE), row)
    tracks = np.where(on_device, take(host.track, row, NONE), host.main_track)
    times = np.where(on_device, take(host.start, row, NONE), pieces.start)

    label = take(host.nearest(host.is_label & ~host.is_marker & ~host.named(names.MODULE)), row, NONE)
    # A launch call's name says nothing of what is launched.
    is_launch = host.named(vendors.LAUNCH) & ~host.named(vendors.GRAPH_LAUNCH)
    runtime = np.where(take(host.is_runtime & ~is_launch, row, False), row, NONE)
    candidates = [  # The first that has a row names the piece.
        ("operator", take(host.top_operator, row, NONE)),
        ("operator", np.where(on_device, NONE, runtime)),
        ("label", label),
        ("function", calls.at(tracks, times)),
        ("operator", np.where(take(analysis.launches.mixed_graphs, row, False), row, NONE)),
        ("device", work_row),
        ("operator", np.where(take(host.is_runtime, row, False), row, NONE)),
        ("python", phase_before(analysis, pieces.start)),
    ]
    python = [_PYTHON_AFTER.get(one, _PYTHON) if phase == Phase.OTHER else _PYTHON for one in Phase]
    sources = {
        ("operator", "label"): host.table["name"],
        ("function",): calls.table["name"],
        ("device",): work.table["name"],
        ("python",): pl.Series(python),
    }
    name, kind = _name_and_kind(candidates, sources)
    return pl.select(start=pl.Series(pieces.start), end=pl.Series(pieces.end), name=name, kind=kind)


def _name_and_kind(
    candidates: list[tuple[str, Ints]], sources: dict[tuple[str, ...], pl.Series]
) -> tuple[pl.Expr, pl.Series]:
    """A candidate's rows are those of the source for its kind."""
    kinds, rows = [kind for kind, _ in candidates], np.stack([rows for _, rows in candidates])
    chosen = (rows >= 0).argmax(axis=0)
    row = rows[chosen, np.arange(len(chosen))]
    name = pl.coalesce(
        gather(source, np.where(np.isin(kinds, of)[chosen], row, NONE)) for of, source in sources.items()
    )
    return name.str.replace(names.NODE_WRAPPER, ""), pl.Series(kinds)[chosen]


def phase_before(analysis: Analysis, times: Ints) -> Ints:
    """The host's last phase before the one that it has at each time."""
    phases = analysis.host_phases
    return phases.at(take(phases.edges, np.searchsorted(phases.edges, times, "right") - 1, 0) - 1)


def largest_parts(pieces: pl.DataFrame) -> pl.DataFrame:
    """Columns: name, kind, and ns in all, largest first."""
    if pieces.is_empty():
        return _NO_PARTS
    parts = pieces.group_by("name", "kind").agg(ns=(pl.col("end") - pl.col("start")).sum())
    return parts.sort("ns", "name", descending=[True, False])


def other_pieces(analysis: Analysis) -> pl.DataFrame:
    """Those of the counted steps."""
    return phase_pieces(analysis, analysis.counted_time, Phase.OTHER)


def python_in_forward_pieces(analysis: Analysis) -> pl.DataFrame:
    """Those of the counted steps. A label around the whole forward pass explains nothing."""
    pieces = phase_pieces(analysis, analysis.python_in_forward & analysis.counted_time, Phase.FORWARD)
    if pieces.is_empty():
        return pieces
    says_nothing = pl.col("name").str.contains(f"{PHASE_LABELS[Phase.FORWARD]}|{names.LIBRARY_LABEL}")
    return pieces.with_columns(kind=pl.when(says_nothing).then(pl.lit("python")).otherwise("kind"))


def unexplained(pieces: pl.DataFrame) -> Spans:
    """Python code that neither a label nor a stack names."""
    is_python = (pieces["kind"] == "python").to_numpy()
    return Spans(pieces["start"].to_numpy(), pieces["end"].to_numpy())[is_python]
