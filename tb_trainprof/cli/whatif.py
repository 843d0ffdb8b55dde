"""`trainprof whatif`"""

import math
import sys
from typing import TYPE_CHECKING

import click
import msgspec

from tb_trainprof.cli.loading import load_one, load_ranks
from tb_trainprof.cli.options import json_option, match_option, rank_option
from tb_trainprof.errors import TrainprofError
from tb_trainprof.render.text.what_if import what_if_lines
from tb_trainprof.summary import WhatIf

if TYPE_CHECKING:
    from tb_trainprof.model.factors import Factors

Texts = tuple[str, ...]


@click.command()
@click.argument("path")
@click.option("--phase", multiple=True, metavar="NAME=F", help="A phase's CPU time and kernels.")
@click.option("--kernel", multiple=True, metavar="REGEX=F", help="The kernels and copies that match.")
@click.option("--operator", multiple=True, metavar="REGEX=F", help="Operators or labels, and their kernels.")
@click.option("--module", multiple=True, metavar="PATH=F", help="A module's forward and backward.")
@click.option("--host", multiple=True, metavar="F", help="All CPU time that is not a wait.")
@click.option("--communication", multiple=True, metavar="F", help="All collectives.")
@click.option("--without-syncs", is_flag=True, help="The CPU never waits for the GPU.")
@click.option(
    "--balanced", is_flag=True, help="Every forward pass of a run takes their mean, and so does backward."
)
@click.option(
    "--like-peers",
    type=int,
    multiple=True,
    metavar="RANK",
    help="This rank is as quick as those with the same job.",
)
@match_option
@rank_option
@json_option
def whatif(
    path: str,
    phase: Texts,
    kernel: Texts,
    operator: Texts,
    module: Texts,
    host: Texts,
    communication: Texts,
    without_syncs: bool,
    balanced: bool,
    like_peers: tuple[int, ...],
    match: str | None,
    rank: int | None,
    as_json: bool,
) -> None:
    """Predict a step's time. F multiplies durations, so 0 removes. Options repeat and combine.

    PATH is a trace, or a folder: then its latest trace, or all ranks of that run.
    """
    from tb_trainprof.model.factors import Factors, read_factor, read_pairs

    try:
        factors = Factors(
            phase=read_pairs(phase),
            kernel=read_pairs(kernel),
            operator=read_pairs(operator),
            module=read_pairs(module),
            host=math.prod(map(read_factor, host)),
            communication=math.prod(map(read_factor, communication)),
            without_syncs=without_syncs,
            balanced=balanced,
            like_peers=like_peers,
        )
    except TrainprofError as error:
        raise click.BadParameter(str(error)) from error
    result = _predict(path, match, rank, factors)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")
    else:
        print(*what_if_lines(result), sep="\n")


def _predict(path: str, match: str | None, rank: int | None, factors: "Factors") -> WhatIf:
    from tb_trainprof.advice.ranks.what_if import run_what_if
    from tb_trainprof.advice.what_if import what_if

    if factors.needs_run and rank is not None:
        raise click.BadParameter(
            "--balanced and --like-peers change all ranks together, so they take no --rank"
        )
    if factors.needs_run or (rank is None and not factors.needs_events):
        run = load_ranks(path, match)
        if factors.needs_run or run.replay:
            return run_what_if(run, factors)
    return what_if(load_one(path, match, rank)._analysis, factors)
