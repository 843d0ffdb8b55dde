"""`trainprof ingest`"""

import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import click

from tb_trainprof.cli.loading import Failure, is_passed_over, print_failures, progress_bar
from tb_trainprof.cli.remark import INTERRUPTED, remark
from tb_trainprof.errors import TrainprofError
from tb_trainprof.loading import ingest as loading
from tb_trainprof.store import files, layout
from tb_trainprof.store.discovery import traces_at
from tb_trainprof.store.summaries import stored_summaries
from tb_trainprof.units import format_count

_WHAT_A_CLUSTER_NEEDS = (
    ". The scheduler and its workers need tb_trainprof, and workers must see the same path"
)


@click.command()
@click.argument("path")
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, not on this machine.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="How many traces to read at once.")
def ingest(path: str, scheduler: str | None, workers: int | None) -> None:
    """Summarise new traces, so that many ranks open at once.

    PATH is a trace, or a folder to search for traces.
    """
    if scheduler == "":
        raise click.BadParameter("the address is empty", param_hint="--scheduler")
    tally = _Tally(files.absolute(path))
    try:
        found = traces_at(tally.root)
        if missing := list(_missing(loading.plan(found, beside=True), tally)):
            with _executor(scheduler, workers) as executor, progress_bar("Summarising", len(missing)) as show:
                outcomes = loading.ingest(missing, executor, at_once=workers if scheduler else None)
                for count, (task, outcome) in enumerate(outcomes, 1):
                    tally.made += tally.accept(task, outcome)
                    show(count)
    except KeyboardInterrupt:
        remark("stopped. Run the command again to resume")
        sys.exit(INTERRUPTED)
    finally:
        tally.report()
    if not tally.made and not tally.had:
        cause = "no trace was summarised" + (_WHAT_A_CLUSTER_NEEDS if scheduler else "")
        raise TrainprofError(cause if tally.failures else f"no trace found in {path}")


@dataclass
class _Tally:
    root: str
    made: int = 0
    had: int = 0
    failures: list[Failure] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def accept(self, task: loading.Task, outcome: loading.Done | TrainprofError) -> bool:
        """Whether the trace now has a stored summary."""
        if isinstance(outcome, loading.Done) and outcome.refusal and not stored_summaries(task.file):
            outcome = TrainprofError(
                f"its summary could not be stored ({outcome.refusal}). "
                "Set XDG_CACHE_HOME to a writable folder with room"
            )
        if isinstance(outcome, TrainprofError):
            if not is_passed_over(task.file, outcome, self.root):
                self.failures.append(Failure(layout.printable(task.file.path), str(outcome)))
            return False
        if outcome.refusal:
            self.refusals.append(outcome.refusal)
        return True

    def report(self) -> None:
        print_failures(sorted(self.failures, key=lambda failure: failure.path))
        if self.refusals:
            remark(
                f"the summaries of {format_count(len(self.refusals), 'trace')} could not be written beside "
                f"them ({self.refusals[0]}). They are in a cache, by default {files.user_cache_folder()}, "
                "where other users and machines may not find them"
            )
        if self.made or self.had or self.failures:
            print(f"{self.made:,} summarised, {self.had:,} already done, {len(self.failures):,} failed")


def _missing(tasks: list[loading.Task], tally: _Tally) -> Iterator[loading.Task]:
    with progress_bar("Looking for summaries of", len(tasks)) as show:
        for count, (task, done) in enumerate(loading.done_earlier(tasks), 1):
            if done:
                tally.had += tally.accept(task, done)
            else:
                yield task
            show(count)


def _executor(scheduler: str | None, workers: int | None) -> AbstractContextManager[Executor]:
    from tb_trainprof.runtime.executors import LocalExecutor, dask_executor

    if scheduler is None:
        return LocalExecutor(workers)
    return dask_executor(scheduler, lambda: remark(f"{scheduler} has no workers; waiting for one"))
