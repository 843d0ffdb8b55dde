"""`trainprof run`"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from tb_trainprof.cli.options import updates_per_step_option
from tb_trainprof.runtime.python import python_running


# All that follows the script is the script's, even where it looks like one of our options.
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1)
@click.option("--output-dir", "-o", default="profiler", help="The run's folder.")
@click.option("--skip-first", default=0, help="Steps to skip, after the first.")
@click.option("--wait", default=1, help="Idle steps before each recording.")
@click.option("--warmup", default=1, help="Warm-up steps before each recording.")
@click.option("--active", default=3, help="Steps in each recording.")
@click.option("--repeat", default=2, help="Recordings; 0 for no end.")
@click.option("--shapes/--no-shapes", "record_shapes", default=True, help="Record the shapes of inputs.")
@click.option("--memory/--no-memory", "profile_memory", default=True, help="Record memory.")
@click.option("--stacks/--no-stacks", "with_stack", default=False, help="Record Python stacks.")
@click.option("--rank", "ranks", type=int, multiple=True, help="Record only this rank. Can be repeated.")
@click.option("--run-id", help="The start of each file's name.")
@click.option("--slow-factor", type=float, help="Record again when steps take this many times the median.")
@click.option("--oom-snapshot", is_flag=True, help="Save a CUDA memory snapshot if memory runs out.")
@updates_per_step_option
def run(
    script: Path,
    arguments: tuple[str, ...],
    output_dir: str,
    ranks: tuple[int, ...],
    updates_per_step: int | None,
    **options: Any,
) -> None:
    """Run a training script unchanged, and profile it. A step is one iteration of its loop."""
    from tb_trainprof.capture.config import ProfilerConfig

    schedule = {name: options.pop(name) for name in ("skip_first", "wait", "warmup", "active", "repeat")}
    # The script may change the working folder.
    folder = output_dir if "://" in output_dir else str(Path(output_dir).expanduser().absolute())
    options |= {"output_dir": folder, "schedule": schedule, "ranks": list(ranks) or None}
    try:
        ProfilerConfig.from_mapping(options)
    except ValueError as error:
        raise click.BadParameter(str(error).partition(" allow_long")[0]) from error
    unbuffered = ["-u"] * bool(getattr(sys.stdout, "write_through", False))  # as torchrun starts us
    runner = python_running("from tb_trainprof.capture.run.runner import main; main()", *unbuffered)
    command = [*runner, json.dumps(options), json.dumps(updates_per_step), str(script), *arguments]
    if os.name == "nt":  # There, exec returns to the shell at once.
        sys.exit(subprocess.run(command, check=False).returncode)
    os.execv(sys.executable, command)  # Signals and the exit status are then the script's own.
