"""What each piece of device work is, as far as its name tells. What no rule knows stays unknown."""

from functools import cache

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import take
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import kernel_names, names
from tb_trainprof.trace.patterns import Texts

UNKNOWN = "unknown"
# The classes whose work Tensor Cores can do.
MATRIX_CLASSES = ("matmul", "convolution", "attention")


def describe_work(analysis: Analysis) -> pl.DataFrame:
    """A row for each of `work`: `class`, `tensor_cores` (yes, no or unknown), for the matrix classes
    `precision` (half, tf32 or float32), and for copies `direction` and `host_memory` (pinned or pageable).
    The last three are null where the trace does not say.
    """
    host, work = analysis.host, analysis.work
    # Launches of one kernel are alike, so only the first is described.
    of_kinds, of_directions = Texts(work.table["kind"]).codes, Texts(work.table["direction"]).codes
    codes = (work.names.codes, of_kinds, of_directions, work.is_collective)
    keys = np.ravel_multi_index(codes, [int(one.max(initial=0)) + 1 for one in codes])
    _, firsts, alike = np.unique(keys, return_index=True, return_inverse=True)
    rows = work.columns(["name", "kind", "direction"], firsts).with_columns(
        is_collective=work.is_collective[firsts]
    )
    kind_of_work, details = _descriptions()
    distinct = rows.with_columns(kind_of_work).with_columns(**details)
    described = distinct[["class", "tensor_cores", "precision", "way", "host_memory"]][alike]
    # cuDNN and MIOpen do some convolutions with plain matrix products.
    convolving = take(host.within(host.named(names.CONVOLUTION)), work.launch, False)
    is_convolution = (pl.col("class") == "matmul") & pl.Series(convolving)
    return described.select(
        pl.when(is_convolution).then(pl.lit("convolution")).otherwise("class").alias("class"),
        "tensor_cores",
        "precision",
        direction="way",
        host_memory="host_memory",
    )


@cache
def _descriptions() -> tuple[pl.Expr, dict[str, pl.Expr]]:
    """The column `class`, and those that follow from it."""
    name, is_copy, is_matrix = pl.col("name"), pl.col("kind") == "copy", pl.col("class").is_in(MATRIX_CLASSES)
    kind_of_work = (
        pl.when("is_collective")
        .then(pl.lit("collective"))
        .when(pl.col("kind") != "kernel")
        .then(pl.lit("copy"))
        .otherwise(_first_match(name, kernel_names.CLASSES))
    )
    tensor_cores = (
        pl.when(is_matrix)
        .then(_first_match(name, kernel_names.TENSOR_CORES))
        .when(pl.col("class") != UNKNOWN)
        .then(pl.lit("no"))
    )
    return kind_of_work.fill_null(UNKNOWN).alias("class"), {
        "tensor_cores": tensor_cores.fill_null(UNKNOWN),
        "precision": pl.when(is_matrix).then(_first_match(name, kernel_names.PRECISIONS)),
        "way": pl.when(is_copy).then(_first_match(pl.coalesce("direction", name), kernel_names.DIRECTIONS)),
        "host_memory": pl.when(is_copy).then(_first_match(name, kernel_names.HOST_MEMORY)),
    }


def _first_match(text: pl.Expr, rules: tuple[tuple[str, str], ...]) -> pl.Expr:
    # ASCII word boundaries keep the regular expressions on their fast path.
    patterns = [(value, "(?i)" + pattern.replace(r"\b", r"(?-u:\b)")) for value, pattern in rules]
    return pl.coalesce(pl.when(text.str.contains(pattern)).then(pl.lit(value)) for value, pattern in patterns)
