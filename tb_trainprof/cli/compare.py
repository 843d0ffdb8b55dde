"""`trainprof compare`"""

import math
import sys
from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING

import click
import msgspec

from tb_trainprof.cli.loading import summaries_of
from tb_trainprof.compare.result import Comparison
from tb_trainprof.errors import TrainprofError
from tb_trainprof.store import files, layout
from tb_trainprof.store.discovery import TraceFile, traces_at
from tb_trainprof.store.summaries import summaries_without_traces

if TYPE_CHECKING:
    from tb_trainprof.compare.details import Details
    from tb_trainprof.compare.sides import Source

_REGRESSION_STATUS = 3


def _percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise click.BadParameter(f"{text} is not a percentage of 0 or more.")
    return value


def _limit(flag: str, what: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        flag, type=_percent, metavar="PERCENT", help=f"Exit with 3 if {what} by more than this."
    )


@click.command()
@click.argument("base")
@click.argument("new")
@click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "markdown", "json"]),
    help="markdown suits a pull request.",
)
@_limit("--fail-over", "step time clearly rose")
@_limit("--fail-over-memory", "peak memory rose")
def compare(
    base: str,
    new: str,
    as_json: bool,
    output: str | None,
    fail_over: float | None,
    fail_over_memory: float | None,
) -> None:
    """Tell whether a change helped.

    BASE is before the change and NEW after it. Each is a trace, or a run's folder.
    """
    from tb_trainprof.compare import build

    if as_json and output not in (None, "json"):
        raise click.BadParameter(f"--json and --format {output} contradict each other.")
    comparison = build.compare(
        read_source(base), read_source(new), read_file, fail_over=fail_over, fail_over_memory=fail_over_memory
    )
    _write(comparison, "json" if as_json else output or "text")
    if any(check.result == "failed" for check in comparison.gate):
        sys.exit(_REGRESSION_STATUS)


def read_source(path: str) -> "Source":
    from tb_trainprof.compare.sides import Recording, Source, files_to_read

    root = files.absolute(path)
    found = traces_at(root)
    chosen = files_to_read(found)
    summaries, failures = summaries_of(chosen, root) if found else (summaries_without_traces(root), [])
    reasons = [failure.message for failure in failures]
    if not summaries:
        raise TrainprofError(f"{path}: {reasons[0]}" if reasons else f"no trace found in {path}")
    by_path = {layout.printable(file.path): file for file in chosen}
    recordings = [
        Recording(by_path.get(name), part, summary)
        for name, parts in groupby(summaries, lambda one: one.path)
        for part, summary in enumerate(parts)
    ]
    return Source(layout.printable(path), recordings, len(found) - len(chosen), reasons)


def read_file(file: TraceFile, part: int, steps: tuple[int, ...]) -> "Details":
    from tb_trainprof.compare.details import read_details
    from tb_trainprof.store.tables import open_analyses

    return read_details(open_analyses(file)[part], steps)


def _write(comparison: Comparison, output: str) -> None:
    from tb_trainprof.render.compare.markdown import render_markdown
    from tb_trainprof.render.compare.text import render_comparison
    from tb_trainprof.render.text.terminal import show

    if output == "text":
        show(render_comparison(comparison))
    elif output == "markdown":
        sys.stdout.buffer.write(render_markdown(comparison).encode())
    else:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(comparison)) + b"\n")
