"""How the ranges of a table nest, computed without a loop over them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tb_trainprof.events.arrays import NONE, Ints, Mask, gather, mask_of, nullable, take
from tb_trainprof.events.intervals import NEVER, Spans
from tb_trainprof.trace.patterns import Texts


class Ranges:
    """Wraps a table that is sorted by track, then start, outer range first. Rows are told by number."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table
        self.track: Ints = table["track"].to_numpy()
        self.start: Ints = table["start"].to_numpy()
        self.end: Ints = table["end"].to_numpy()
        self.rows: Ints = np.arange(table.height)

    def __len__(self) -> int:
        return self.table.height

    def named(self, pattern: str) -> Mask:
        return self.names.matching(pattern)

    def where(self, condition: pl.Expr) -> Mask:
        return np.asarray(self.table.select(condition.fill_null(False)).to_series().to_numpy(), bool)

    def column(self, name: str, rows: Ints) -> pl.Series:
        return gather(self.table[name], rows)

    def columns(self, names: Sequence[str], rows: Ints) -> pl.DataFrame:
        return self.table[list(names)][nullable(rows)]

    def mask(self, rows: Ints) -> Mask:
        """True at these rows, among which NONE may be."""
        return mask_of(rows, len(self))

    def spans(self, rows: Mask | Ints, *, bridge: int = -1) -> Spans:
        return Spans.union(self.start[rows], self.end[rows], bridge=bridge)

    @cached_property
    def parent(self) -> Ints:
        """The innermost range that holds each one whole. Ranges that cross are siblings."""
        # A range of no length at another's end comes after it.
        reach = 2 * self.end + (self.start == self.end)
        return _previous_as_large(reach, firsts=np.flatnonzero(np.diff(self.track)) + 1)

    @cached_property
    def depth(self) -> Ints:
        depth, above = (self.parent >= 0).astype(np.int64), self.parent
        while (above >= 0).any():
            depth, above = depth + take(depth, above, 0), take(above, above, NONE)
        return depth

    @cached_property
    def _stop(self) -> Ints:
        """The ranges within a row are the rows after it, up to this one."""
        last = np.append(self.rows, NONE)
        last[self.parent] = self.rows  # its last child: of several values for one place, the last one stays
        last[-1] = NONE
        while not np.array_equal(further := last.take(last), last):
            last = further
        return np.asarray(last[:-1] + 1)

    def nearest(self, wanted: Mask) -> Ints:
        """For each row, the innermost wanted row among itself and the ranges around it."""
        rows = np.flatnonzero(wanted)
        if not len(rows):
            return np.full(len(self), NONE)
        stop = self._stop.take(rows)
        if (stop[:-1] <= rows[1:]).all():
            return self._spread(rows, stop, rows, NONE)
        around = _previous_as_large(stop, firsts=rows[:0])
        # Where several stop together, the outermost says what goes on, unless another begins there.
        places = np.concatenate(([0], stop[::-1], rows))
        values = np.concatenate(([NONE], take(rows, around, NONE)[::-1], rows))
        order = places.argsort(kind="stable")
        return np.asarray(values[order].repeat(np.diff(places[order], append=len(self))))

    def outermost(self, wanted: Mask) -> Ints:
        """For each row, the outermost wanted row among itself and the ranges around it."""
        rows, stop = self._outermost(wanted)
        return self._spread(rows, stop, rows, NONE)

    def within(self, wanted: Mask) -> Mask:
        """The rows that are wanted or have a wanted range around them."""
        return self._spread(*self._outermost(wanted), True, False)

    def inside(self, wanted: Mask) -> Mask:
        """The rows that have a wanted range around them."""
        rows, stop = self._outermost(wanted)
        return self._spread(rows + 1, stop, True, False)

    def _outermost(self, wanted: Mask) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(wanted)
        if not len(rows):
            return rows, rows
        stop = self._stop.take(rows)
        is_outer = np.concatenate(([True], np.maximum.accumulate(stop)[:-1] <= rows[1:]))
        return rows[is_outer], stop[is_outer]

    def _spread(self, first: Ints, stop: Ints, values: Ints | bool, elsewhere: int) -> NDArray[Any]:
        """A value for each row: one of `values` from each `first` to its `stop`."""
        cuts = np.full(2 * len(first) + 2, len(self))
        cuts[0], cuts[1:-1:2], cuts[2:-1:2] = 0, first, stop
        runs = np.full(len(cuts) - 1, elsewhere)
        runs[1::2] = values
        return runs.repeat(cuts[1:] - cuts[:-1])

    def holds(self, wanted: Mask) -> Mask:
        """The rows that are wanted or have a wanted range within them."""
        if not wanted.any():
            return wanted.copy()
        before = np.zeros(len(self) + 1, np.int32)
        np.cumsum(wanted, out=before[1:])
        return np.asarray(before.take(self._stop) > before[:-1])

    def subtree_sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each row's value plus those of all ranges within it."""
        sums = values.copy()
        by_depth = np.argsort(self.depth, kind="stable")
        for level in np.split(by_depth, np.cumsum(np.bincount(self.depth))[:-1])[:0:-1]:
            np.add.at(sums, self.parent[level], sums[level])
        return sums

    def own_share(self, totals: Ints) -> Ints:
        """Each row's total less those of its children."""
        children = np.zeros(len(self) + 1, np.int64)
        np.add.at(children, self.parent, totals)
        return np.asarray(np.maximum(totals - children[:-1], 0))

    def at(self, tracks: Ints, times: Ints) -> Ints:
        """The innermost range on each track at each time."""
        found = np.full(len(times), NONE)
        for track in np.unique(tracks):
            first, stop = np.searchsorted(self.track, [track, track + 1])
            asking = tracks == track
            last = np.searchsorted(self.start[first:stop], times[asking], "right") - 1
            found[asking] = np.where(last >= 0, last + first, NONE)
        open_rows = np.flatnonzero(found >= 0)
        while len(open_rows):
            open_rows = open_rows[self.end[found[open_rows]] <= times[open_rows]]
            found[open_rows] = self.parent[found[open_rows]]
            open_rows = open_rows[found[open_rows] >= 0]
        return np.asarray(found)

    @cached_property
    def names(self) -> Texts:
        return Texts(self.table["name"])


def _previous_as_large(values: Ints, firsts: Ints) -> Ints:
    """For each value, the last place before it with one at least as large, but not before one of `firsts`."""
    found = np.arange(-1, len(values) - 1)
    found[firsts] = NONE
    padded = np.append(values, NEVER)  # for NONE
    searching = np.flatnonzero(padded.take(found) < values)
    while len(searching):  # What is too small for a value skips all that was too small for itself.
        found[searching] = further = found.take(found.take(searching))
        searching = searching[padded.take(further) < values.take(searching)]
    return found
