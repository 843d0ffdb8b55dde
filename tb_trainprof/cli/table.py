"""`trainprof table`"""

import sys
from typing import TYPE_CHECKING, Any

import click
import msgspec

from tb_trainprof.cli.loading import load_one, print_failures, summaries_of
from tb_trainprof.cli.options import match_option, rank_option
from tb_trainprof.cli.remark import remark
from tb_trainprof.errors import TrainprofError
from tb_trainprof.render.text.wording import plain
from tb_trainprof.store import files
from tb_trainprof.store.discovery import latest_traces

if TYPE_CHECKING:
    import polars as pl

    from tb_trainprof.step.query import Query

_TEXT_ROWS = 40
_NEEDS = {
    "modules": "module names, from model= or with_stack=True",
    "efficiency": "matmul, convolution or attention, recorded with record_shapes=True",
    "budget": "the step log of a TrainingProfiler",
    "segments": "a CUDA memory snapshot",
    "slowdown": "several complete steps, one of them slower than the median",
    **dict.fromkeys(("kernels", "copies", "devices", "idle", "queue"), "such kernels"),
}


@click.command()
@click.argument("name")
@click.argument("path")
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "csv", "json", "folded"]),
    default="text",
    help="folded is for the table stacks.",
)
@click.option("--step", type=int, help="Only this step.")
@click.option("--phase", help="Only this phase, such as backward.")
@click.option("--module", help="Only this module and those within it.")
@click.option("--operator", help="Only this operator and what it calls.")
@click.option("--by", help="The grouping, such as shape or stack for operators.")
@click.option("--device", help="The device whose memory is counted, such as cpu.")
@click.option("--at-ms", type=float, help="For memory: this moment, not the peak.")
@click.option("--peak-tflops", type=float, help="The device's peak, for efficiency and mfu.")
@click.option("--peak-gb-per-s", type=float, help="Its memory bandwidth, for the same.")
@match_option
@rank_option
@click.option("--sort", help="A column to sort by, largest first.")
@click.option("--limit", type=click.IntRange(min=0), help=f"At most so many rows; {_TEXT_ROWS} for text.")
def table(
    name: str,
    path: str,
    output: str,
    match: str | None,
    rank: int | None,
    sort: str | None,
    limit: int | None,
    **filters: Any,
) -> None:
    """Print one of the page's tables.

    NAME is steps, memory, modules, operators, ranks, ... A wrong name lists them all. PATH is a trace, or a
    folder, whose latest trace or run is taken.
    """
    from tb_trainprof.api.profile import TABLE_NAMES
    from tb_trainprof.jobs.folder import load_jobs
    from tb_trainprof.jobs.tables import BUDGET_TABLE, budget_table
    from tb_trainprof.ranks.tables import RUN_TABLES
    from tb_trainprof.render.tables import arrange, check_name
    from tb_trainprof.step.query import Query

    check_name(name, TABLE_NAMES)  # before a long read
    query = Query(**filters)
    if name == BUDGET_TABLE and (
        runs := [run for key, run in load_jobs(path).items() if (match or "") in key]
    ):
        latest = max(runs, key=lambda run: run.job.started_ns if run.job else 0)
        whole = budget_table(latest, rank)  # A job may have no trace yet.
    elif name in RUN_TABLES:
        whole = _of_run(name, query, path, match, rank)
    else:
        whole = load_one(path, match, rank).table(name, **filters)
    rows = arrange(whole, None, sort, descending=True)
    if limit is not None:
        rows = rows.head(limit)
    elif output == "text":
        rows = rows.head(_TEXT_ROWS)
    _write(rows, output)
    if whole.is_empty() and output == "text":
        remark("no rows" + (f"; this table needs {_NEEDS[name]}" if name in _NEEDS else ""))
    if limit is None and rows.height < whole.height:
        remark(f"{rows.height} of {whole.height:,} rows; --limit or --format csv gives more")


def _of_run(name: str, query: "Query", path: str, match: str | None, rank: int | None) -> "pl.DataFrame":
    from tb_trainprof.advice.ranks.notes import run_warnings
    from tb_trainprof.ranks.tables import compute_run_table
    from tb_trainprof.store.runs import open_run

    found = latest_traces(path, match)
    if (count := len({file.run for file in found})) > 1:
        remark(f"of {count} runs this is {found[0].run}; choose with --match or PATH")
    in_run = [file for file in found if file.run == found[0].run]
    summaries, failures = summaries_of(in_run, files.absolute(path))
    print_failures(failures)
    if not summaries:
        raise TrainprofError("no trace could be read")
    run = open_run(summaries)
    for warning in run_warnings(run):
        remark(warning.message)
    return compute_run_table(run, name, query, rank)


def _write(rows: "pl.DataFrame", output: str) -> None:
    from tb_trainprof.render.tables import to_csv, to_folded
    from tb_trainprof.render.text.table import table_lines

    if output == "json":
        content = msgspec.json.format(msgspec.json.encode(rows.to_dicts())) + b"\n"
    elif output == "text":
        content = "\n".join([*table_lines(rows), ""]).encode(sys.stdout.encoding, errors="replace")
    else:
        text = to_csv(rows) if output == "csv" else to_folded(rows)
        content = ("\n".join(map(plain, text.split("\n"))) if sys.stdout.isatty() else text).encode()
    sys.stdout.buffer.write(content)
    sys.stdout.flush()
