"""`trainprof summary`"""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import Any

import click
import msgspec

from tb_trainprof.advice.post_mortem import deaths
from tb_trainprof.advice.recordings import with_growth_between
from tb_trainprof.cli.loading import Failure, load_summaries, print_failures
from tb_trainprof.cli.options import json_option
from tb_trainprof.errors import TrainprofError
from tb_trainprof.jobs.folder import load_jobs
from tb_trainprof.jobs.jobs import has_written
from tb_trainprof.jobs.result import JobSummary, RunJobs
from tb_trainprof.ranks.result import RunSummary
from tb_trainprof.summary import SUMMARY_FORMAT, Finding, TraceSummary


@dataclass
class _Run:
    traces: list[TraceSummary] = field(default_factory=list)
    ranks: RunSummary | None = None  # if they are of several
    jobs: RunJobs | None = None


@click.command()
@click.argument("path")
@json_option
def summary(path: str, as_json: bool) -> None:
    """Show where time and memory go, and what to change.

    PATH is a trace, or a folder to search for traces.
    """
    summaries, failures = load_summaries(path)
    summaries, jobs = with_growth_between(summaries), load_jobs(path)
    if jobs:
        from tb_trainprof.jobs.summarize import in_view_of

        summaries = [in_view_of(_job_of(one, jobs.get(one.run)), one) for one in summaries]
    runs = _runs(summaries, jobs)
    if as_json:
        described = [_as_json(name, run) for name, run in runs.items()]
        report = {"format": SUMMARY_FORMAT, "traces": summaries, "runs": described, "errors": failures}
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
    else:
        _print_text(runs, failures)
    if not summaries:
        raise TrainprofError("no trace could be read" if failures else f"no trace found in {path}")


def _job_of(trace: TraceSummary, run: RunJobs | None) -> JobSummary | None:
    return next((job for job in reversed(run.jobs) if has_written(job, trace)), None) if run else None


def _runs(summaries: list[TraceSummary], jobs: dict[str, RunJobs]) -> dict[str, _Run]:
    runs: dict[str, _Run] = defaultdict(_Run)
    for one in summaries:
        runs[one.run].traces.append(one)
    for name, whole in jobs.items():
        runs[name].jobs = whole
    for run in runs.values():
        if len(run.traces) > 1:
            from tb_trainprof.store.runs import summarize_run  # One stored summary needs no Polars.

            ranks = summarize_run(run.traces)
            run.ranks = ranks if ranks.distributed and len(ranks.ranks) > 1 else None
    return runs


def _as_json(name: str, run: _Run) -> dict[str, Any]:
    entry: dict[str, Any] = msgspec.structs.asdict(run.ranks) if run.ranks else {"run": name}
    died = [finding for finding, _ in deaths(run.traces)]
    of_ranks = [one for one in entry.get("findings", []) if one not in died]
    if not (jobs := run.jobs):
        return entry | {"findings": died + of_ranks, "jobs": []}
    of_jobs = [one for one in jobs.findings if not (died and one.rule == "memory_pressure")]
    first, second = sorted((of_jobs, of_ranks), key=_largest_loss, reverse=True)
    return entry | {
        "headline": " ".join(filter(None, [jobs.headline, entry.get("headline")])),
        "findings": died + first + second,
        "jobs": jobs.jobs,
        "stopped_at": jobs.stopped_at,
        "stuck_collective": jobs.collective,
    }


def _largest_loss(findings: list[Finding]) -> float:
    is_fatal = ("hang", "memory_pressure")
    return max((inf if one.rule in is_fatal else one.saving_ms or 0 for one in findings), default=0)


def _print_text(runs: dict[str, _Run], failures: list[Failure]) -> None:
    from rich.console import RenderableType
    from rich.rule import Rule

    from tb_trainprof.render.text.jobs import render_jobs
    from tb_trainprof.render.text.recordings import render_recordings
    from tb_trainprof.render.text.run import render_run
    from tb_trainprof.render.text.terminal import show

    parts: list[RenderableType] = []
    for name, run in runs.items():
        parts += [render_jobs(name, run.jobs)] if run.jobs else []
        parts += [render_run(run.ranks, run.traces)] if run.ranks else render_recordings(run.traces)
    for index, part in enumerate(parts):
        if index:
            show(Rule(style="dim"))
        show(part)
    print_failures(failures)
