"""`trainprof fit`"""

import re
import sys

import click
import msgspec

from tb_trainprof.cli.loading import load_one
from tb_trainprof.cli.options import json_option, match_option, rank_option

_SIZE = re.compile(r"\s*([0-9]{0,18}\.?[0-9]{1,18})\s*(?:([KMGT])(i?)B?|(B))?\s*", re.IGNORECASE)


@click.command()
@click.argument("path")
@click.option(
    "--budget", metavar="SIZE", help="Such as 22GiB or 500MiB. By default, what the device can give."
)
@click.option("--device", help="Such as cuda:1. By default the first accelerator.")
@match_option
@rank_option
@json_option
def fit(
    path: str, budget: str | None, device: str | None, match: str | None, rank: int | None, as_json: bool
) -> None:
    """List the cheapest changes that make memory fit a budget.

    PATH is a trace or a snapshot, or a folder, whose latest is taken.
    """
    from tb_trainprof.advice.rules.memory_plan import plan_memory
    from tb_trainprof.memory.tables import device_memory
    from tb_trainprof.render.text.memory_plan import render_plan
    from tb_trainprof.render.text.terminal import show

    budget_bytes = None if budget is None else _bytes(budget)
    plan = plan_memory(device_memory(load_one(path, match, rank)._analysis, device), budget_bytes)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(plan)) + b"\n")
    else:
        show(render_plan(plan))


def _bytes(text: str) -> int:
    """A bare number is GiB."""
    if found := _SIZE.fullmatch(text):
        number, prefix, binary, is_bytes = found.groups()
        power = 0 if is_bytes else " KMGT".index((prefix or "G").upper())
        if size := int(float(number) * (1024 if binary or not prefix else 1000) ** power):
            return size
    raise click.BadParameter(f"--budget must be a size above 0, such as 22GiB, not {text!r}")
