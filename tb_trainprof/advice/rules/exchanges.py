"""What the rules about communication ask of the table of collectives."""

from dataclasses import replace

import numpy as np
import polars as pl

from tb_trainprof.advice import assumptions
from tb_trainprof.advice.rule import Case
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.messages import POINT_TO_POINT
from tb_trainprof.events.phase import Phase
from tb_trainprof.model.change import Assumption, Change
from tb_trainprof.model.edits import Scale
from tb_trainprof.summary import Link

RANKS = Link("ranks")


def counted(case: Case, condition: pl.Expr) -> pl.DataFrame:
    """The collectives of the steps that advice is about, for which the condition holds."""
    table = case.collectives
    in_step = case.analysis.in_counted_step(table["step"].to_numpy())
    return table.filter(condition & pl.Series(in_step & (table["phase"].to_numpy() != Phase.EVALUATION)))


def per_step(case: Case, table: pl.DataFrame) -> float:
    return table.height / int(case.analysis.counted.sum())


def largest(table: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Of the groups with these keys, the one that is exposed longest."""
    groups = table.partition_by(*keys)
    return max(groups, key=lambda group: group["exposed"].to_numpy().sum(), default=table)


def exposed(case: Case, table: pl.DataFrame) -> Spans:
    """When the step waits while one of these is under way."""
    is_transfer = pl.col("kind").is_in(POINT_TO_POINT)
    begins = table.select(pl.when("gloo", ~is_transfer).then("called").otherwise("start")).to_series()
    under_way = Spans.union(begins.to_numpy(), table["end"].to_numpy())
    return under_way & case.analysis.attribution.phases.where(Phase.COMMUNICATION)


def shorter(case: Case, table: pl.DataFrame, assumption: Assumption, calls: Spans | None = None) -> Change:
    """Scales these collectives, and the `calls` that make them, with the copies that those launch."""
    analysis, starts = case.analysis, table["start"].to_numpy()
    work, gloo = analysis.work, analysis.gloo.ranges
    calls = calls or Spans.empty()
    copies = ~work.is_collective & calls.contains(work.launch_time)
    removed = Scale(
        0,
        host=(exposed(case, table) & analysis.gloo_waits) | calls,
        work=work.rows[work.is_collective & np.isin(work.start, starts) | copies],
        gloo=gloo[np.isin(analysis.gloo.start, starts)],
    )
    return Change.assuming(assumption, lambda factor: [replace(removed, factor=factor)])


def overlap_of(case: Case, table: pl.DataFrame) -> Assumption:
    """They can be hidden behind no more compute than runs without a collective beside it today."""
    analysis, host, work = case.analysis, case.analysis.host, case.analysis.work
    if len(work):
        compute = work.computing - work.communicating
    else:
        compute = host.spans(host.is_model_work | host.is_node) - host.spans(analysis.gloo.ranges)
        compute &= analysis.attribution.phases.where(Phase.FORWARD, Phase.BACKWARD)
    running = Spans.union(table["start"].to_numpy(), table["end"].to_numpy())
    hidden_ns = min((exposed(case, table) & running).total, (compute & analysis.counted_time).total)
    return assumptions.overlapping(hidden_ns / max(running.total, 1))
