"""`trainprof try`"""

import os
import shutil
import signal
import sys
from pathlib import Path

import click
import msgspec

from tb_trainprof.cli.options import json_option, updates_per_step_option
from tb_trainprof.cli.remark import INTERRUPTED, remark
from tb_trainprof.errors import TrainprofError, explain
from tb_trainprof.trial.catalog import CHANGES

_LAUNCHERS = {"torchrun": "torch.distributed.run", "accelerate": "accelerate.commands.accelerate_cli"}


@click.command("try", context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, required=True, metavar="SCRIPT [ARGS]...")
@click.option(
    "--output-dir", "-o", type=click.Path(path_type=Path), default="profiler", help="The run's folder."
)
@click.option(
    "--only", multiple=True, metavar="CHANGE", help=f"Try it even without a finding: {', '.join(CHANGES)}."
)
@click.option("--skip", multiple=True, metavar="CHANGE", help="Leave this change out.")
@click.option(
    "--budget", type=click.FloatRange(min=0.01), default=10, metavar="MINUTES", help="The most time to take."
)
@updates_per_step_option
@json_option
def try_changes(
    arguments: tuple[str, ...],
    output_dir: Path,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    budget: float,
    updates_per_step: int | None,
    as_json: bool,
) -> None:
    """Rerun a script with each fix, and measure what it gains.

    SCRIPT is a Python file, `-m module` or `torchrun`.
    """
    from tb_trainprof.render.text.terminal import show
    from tb_trainprof.render.text.trials import render_trials
    from tb_trainprof.trial.experiment import Experiment

    if unknown := [name for name in only + skip if name not in CHANGES]:
        raise click.BadParameter(f"{unknown[0]!r} is no change. There are {', '.join(CHANGES)}.")
    command, folder = _command(arguments), output_dir.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TrainprofError(f"{output_dir}: {explain(error)}") from error
    remark(
        "the script will start several times, and is stopped before its end. What it writes on its way is "
        "written again each time. Experiment loggers are switched off."
    )
    experiment, status = Experiment(command, folder, 60 * budget, updates_per_step, remark), 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        experiment.run(list(only), list(skip))
    except KeyboardInterrupt:
        status = INTERRUPTED
        experiment.notes.append("It was interrupted, so these are the results so far.")
    if experiment.has_baseline:
        trials = experiment.store()
        if as_json:
            sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(trials)) + b"\n")
        else:
            show(render_trials(trials))
        remark(f"the results and traces are in {output_dir}, for `tensorboard --logdir`.")
    sys.exit(status)


def _command(arguments: tuple[str, ...]) -> list[str]:
    first, *rest = arguments
    if Path(first).name in _LAUNCHERS and not Path(first).is_dir():
        return [sys.executable, "-m", _LAUNCHERS[Path(first).name], *rest]
    if first.startswith("-") and not (first == "-m" and rest):
        raise click.BadParameter(f"{first} is no option of `trainprof try`, or lacks its value")
    if first != "-m" and not Path(first).is_file():
        raise click.BadParameter(
            f"there is no file {first}" + ". Name the script alone." * bool(shutil.which(first))
        )
    return [sys.executable, *_torchrun(), *arguments]


def _torchrun() -> list[str]:
    """If torchrun has started us, as it does `trainprof run`, one of us starts it anew for each launch."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return []
    ranks = os.environ["LOCAL_WORLD_SIZE"]
    if ranks != os.environ["WORLD_SIZE"]:
        raise TrainprofError("`trainprof try` runs on one machine only")
    if os.environ["LOCAL_RANK"] != "0":
        sys.exit(0)
    for name in [name for name in os.environ if name.startswith("TORCHELASTIC_")]:
        del os.environ[name]
    return ["-m", _LAUNCHERS["torchrun"], "--standalone", "--nproc-per-node", ranks]
