"""The `trainprof` command: its subcommands, and the one place where an error becomes an exit code."""

import gc
import os
import pkgutil
import sys
from typing import Any

import click

from tb_trainprof.cli.remark import INTERRUPTED, remark
from tb_trainprof.errors import TrainprofError

_READERS = ("summary", "table", "whatif", "fit", "compare", "report", "ingest")
_HOMES = {name: f"{name}:{name}" for name in (*_READERS, "capture", "doctor", "run")} | {
    "try": "trial:try_changes"
}


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"{__package__}.{_HOMES[cmd_name]}") if cmd_name in _HOMES else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"show_default": True, "max_content_width": 110})
@click.version_option(package_name="tb_trainprof", message="trainprof %(version)s", help="Print the version.")
def app() -> None:
    """See where each PyTorch training step's time and memory go, and what to change."""


def main() -> None:
    if set(sys.argv[1:2]) & set(_READERS):  # The others pass their environment on to the user's script.
        gc.set_threshold(100_000)  # Imports and decoding make many objects, and next to no cycles.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin on the core that decodes.
    try:
        app(prog_name="trainprof")
    except TrainprofError as error:
        remark(str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # A last collection over Polars's and NumPy's modules would only delay the exit.
