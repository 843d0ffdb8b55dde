"""The user's own function around any moment, as far as the trace tells."""

from functools import cached_property

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, take
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.trace import names


class Frames(Ranges):
    """Python calls, from with_stack=True."""

    @cached_property
    def user_calls(self) -> Ranges:
        if not len(self):
            return self
        return Ranges(self.table.filter(self.named(names.PYTHON_FILE) & ~self.named(names.LIBRARY_FRAME)))

    def source_at(self, tracks: Ints, times: Ints) -> pl.Series:
        """The innermost function that is not torch's or the standard library's."""
        return self.user_calls.column("name", self.user_calls.at(tracks, times))


def known_operators(host: Ranges, top_operator: Ints, rows: Ints) -> pl.Series:
    """The operator that a user would know each row by: the one their code called, or the autograd node."""
    name = host.column("name", np.asarray(take(top_operator, rows, NONE)))
    return name.str.replace(names.NODE_WRAPPER, "")
