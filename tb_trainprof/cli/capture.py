"""`trainprof capture`"""

import time

import click

from tb_trainprof.errors import TrainprofError
from tb_trainprof.jobs.jobs import find_jobs, outcome_of, request_recording
from tb_trainprof.render.text.wording import plain
from tb_trainprof.store import files

_LOOK_EVERY_S = 0.5


@click.command()
@click.argument("logdir")
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=60,
    metavar="SECONDS",
    help="How long to wait for answers.",
)
def capture(logdir: str, wait: float) -> None:
    """Ask running jobs to record now, and say what came of it.

    LOGDIR is the output folder of a job with a TrainingProfiler, or one above it.
    """
    if not files.is_folder(files.absolute(logdir)):
        raise TrainprofError(f"{logdir} is not a folder")
    asked = request_recording(find_jobs(logdir, leave_root=True))
    for job in asked:
        print(
            plain(f"Asked {job.worker} in {files.split(job.path)[0]} to record its next steps."), flush=True
        )
    deadline = time.monotonic() + wait
    while asked and wait:
        time.sleep(_LOOK_EVERY_S)
        is_last = time.monotonic() >= deadline
        for job in list(asked):
            outcome = outcome_of(job)
            if outcome and (is_last or outcome.state in ("recorded", "not_answered")):
                print(plain(f"{job.worker}: {outcome.message}"), flush=True)
                asked.remove(job)
        if is_last:
            return
