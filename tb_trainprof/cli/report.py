"""`trainprof report`"""

from pathlib import Path

import click

from tb_trainprof.advice.recordings import with_growth_between
from tb_trainprof.cli.compare import read_file, read_source
from tb_trainprof.cli.loading import print_failures, summaries_of
from tb_trainprof.cli.options import match_option
from tb_trainprof.errors import TrainprofError, explain
from tb_trainprof.ranks.result import RunSummary
from tb_trainprof.render.text.wording import plain
from tb_trainprof.store import files, layout
from tb_trainprof.store.discovery import TraceFile, latest_traces
from tb_trainprof.summary import TraceSummary
from tb_trainprof.units import format_bytes, format_names


@click.command()
@click.argument("path")
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), default="report.html", help="The file to write."
)
@match_option
@click.option(
    "--rank", type=int, help="The rank to show in detail. By default a straggler, or else the first."
)
@click.option("--base", metavar="PATH", help="Also compare the run with this one.")
def report(path: str, output: Path, match: str | None, rank: int | None, base: str | None) -> None:
    """Write one HTML file that opens anywhere, offline.

    PATH is a trace, or a folder, whose latest run is taken.
    """
    from tb_trainprof.advice.ranks.summarize import summarize_ranks
    from tb_trainprof.compare import build
    from tb_trainprof.render.html.data import add_comparison, whole_report
    from tb_trainprof.render.html.document import to_document
    from tb_trainprof.store.runs import open_run
    from tb_trainprof.store.tables import open_analyses

    found = latest_traces(path, match)
    _check_output(output, found)
    summaries = _latest_run(found, files.absolute(path))
    run = open_run(summaries)
    ranks = summarize_ranks(run, summaries[0].run)
    summary = _choose(summaries, ranks, rank)
    file = next(one for one in found if layout.printable(one.path) == summary.path)
    part = [one for one in summaries if one.path == summary.path].index(summary)
    in_order = summaries[::-1]
    summary = with_growth_between(in_order)[in_order.index(summary)]
    content = whole_report(
        file, summary, open_analyses(file)[part], (run, ranks) if ranks.distributed else None
    )
    if base is not None:
        is_file = file.path == files.absolute(path)
        sides = (
            read_source(base),
            read_source(path if is_file else layout.run_folder(files.split(file.path)[0])),
        )
        add_comparison(content, build.compare(*sides, read_file))
    document = to_document(content).encode()
    try:
        files.write(str(output.resolve()), document)
    except OSError as error:
        raise TrainprofError(f"{output}: {explain(error)}") from error
    click.echo(plain(f"Wrote {output} ({format_bytes(len(document))}) from {file.run}/{file.name}"))
    if others := sorted({one.run for one in found} - {file.run}):
        click.echo(plain(f"Other runs are not in it: {format_names(others)}. Choose one with --match."))


def _check_output(output: Path, found: list[TraceFile]) -> None:
    from tb_trainprof.trace.sniff import kind_of_file

    if ":/" in str(output):
        raise TrainprofError("--output must be a local file")
    target = output.resolve()
    is_trace = layout.TRACE_SUFFIX in target.name
    try:
        if target.is_file():
            with target.open("rb") as stream:
                is_trace |= kind_of_file(stream) is not None
            sources = [
                files.archive_around(one.path) or one for one in found if not files.is_remote(one.path)
            ]
            is_trace |= any(target.samefile(one.path) for one in sources)
        elif target.exists():
            raise TrainprofError(f"{output} is not a file; --output takes a name such as report.html")
    except OSError as error:
        raise TrainprofError(f"{output}: {explain(error)}") from error
    if is_trace:
        raise TrainprofError(f"{output} is a trace or is named as one; choose another --output")


def _latest_run(found: list[TraceFile], root: str) -> list[TraceSummary]:
    """The summaries of the latest run that has any, the latest first."""
    for name in dict.fromkeys(file.run for file in found):
        summaries, failures = summaries_of([file for file in found if file.run == name], root)
        print_failures(failures)
        if summaries:
            order = {layout.printable(file.path): index for index, file in enumerate(found)}
            return sorted(summaries, key=lambda one: order[one.path])
    raise TrainprofError("no trace could be read")


def _choose(summaries: list[TraceSummary], run: RunSummary, rank: int | None) -> TraceSummary:
    if not run.distributed:
        if own := [one for one in summaries if rank in (None, one.rank or 0)]:
            return own[0]
    else:
        named = (finding.rank for finding in run.findings if finding.rank is not None)
        wanted = next(named, run.ranks[0].rank) if rank is None else rank
        for row in (row for row in run.ranks if row.rank == wanted):
            return next(one for one in summaries if one.path == row.path and one.rank in (None, wanted))
    raise TrainprofError(f"no trace of rank {rank} in {summaries[0].run}")
