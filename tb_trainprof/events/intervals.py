"""Sets of time intervals, and values that change over time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from typing_extensions import Self

from tb_trainprof.events.arrays import NONE, Ints, Mask, among, take

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Spans:
    """Sorted half-open intervals that do not overlap."""

    start: Ints
    end: Ints

    @classmethod
    def union(cls, start: Ints, end: Ints, *, bridge: int = -1) -> Self:
        """Intervals that only touch stay apart; `bridge` joins those with a gap up to that length."""
        if not len(start):
            return cls(start, end)
        if not (start[1:] > start[:-1]).all():
            order = start.argsort(kind="stable")
            start, end = start.take(order), end.take(order)
            # One of no length is part of a longer one that starts with it.
            if ((start[1:] == start[:-1]) & (end[:-1] == start[:-1])).any():
                end = end[np.lexsort((-end, start))]
        reach = np.maximum.accumulate(end)
        opens = np.ones(len(start) + 1, bool)
        opens[1:-1] = start[1:] - reach[:-1] > bridge
        return cls(start[opens[:-1]], reach[opens[1:]])

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.start)

    def __or__(self, other: "Spans") -> "Spans":
        return Spans.union(np.concatenate((self.start, other.start)), np.concatenate((self.end, other.end)))

    def __and__(self, other: "Spans") -> "Spans":
        few, many = (self, other) if len(self) < len(other) else (other, self)
        first = many.end.searchsorted(few.start, "right")
        counts = np.maximum(many.start.searchsorted(few.end) - first, 0)
        met = np.arange(counts.sum()) + (first + counts - counts.cumsum()).repeat(counts)
        start = np.maximum(few.start.repeat(counts), many.start.take(met))
        end = np.minimum(few.end.repeat(counts), many.end.take(met))
        return Spans(start, end)[start < end]

    def __sub__(self, other: "Spans") -> "Spans":
        return self & Spans(np.concatenate(([-NEVER], other.end)), np.concatenate((other.start, [NEVER])))

    def cut(self, times: Ints) -> "Spans":
        """The same time, in pieces that have none of these times inside."""
        edges = sorted_edges(self.edges, times)
        return Spans(edges[:-1], edges[1:])[self.contains_sorted(edges[:-1])]

    def __getitem__(self, rows: Mask | Ints) -> "Spans":
        return Spans(self.start[rows], self.end[rows])

    @property
    def edges(self) -> Ints:
        return np.concatenate((self.start, self.end))

    @property
    def lengths(self) -> Ints:
        return self.end - self.start

    @property
    def total(self) -> int:
        return int(self.lengths.sum())

    def index_at(self, times: Ints) -> Ints:
        if not len(self):
            return np.full(np.shape(times), NONE)
        last = self.start.searchsorted(times, "right") - 1
        return np.where(times < self.end.take(last), last, NONE)

    def contains(self, times: Ints) -> Mask:
        return self.index_at(times) >= 0

    def contains_sorted(self, times: Ints) -> Mask:
        """The same for ascending times, and quick where they far outnumber the spans."""
        cuts = np.full(2 * len(self) + 2, len(times))
        cuts[0], cuts[1:-1:2], cuts[2:-1:2] = 0, times.searchsorted(self.start), times.searchsorted(self.end)
        return np.asarray((np.arange(len(cuts) - 1) & 1).astype(bool).repeat(cuts[1:] - cuts[:-1]))

    def time_within(self, start: Ints, end: Ints) -> Ints:
        """How much of each given interval these spans cover."""
        return self.time_before(end) - self.time_before(start)

    def count_within(self, times: Ints) -> Ints:
        index = self.index_at(times)
        return np.bincount(index[index >= 0], minlength=len(self))

    def time_before(self, times: Ints) -> Ints:
        begun = self.start.searchsorted(times, "right")
        so_far, end = self._running_totals
        return np.asarray(so_far.take(begun) - (np.maximum(end.take(begun), times) - times), np.int64)

    @cached_property
    def _running_totals(self) -> tuple[Ints, Ints]:
        """For each count of spans from none to all, their length together and where they end."""
        return np.concatenate(([0], self.lengths.cumsum())), np.concatenate(([-NEVER], self.end))


@dataclass(frozen=True)
class Piecewise:
    """`values[i]` holds from `edges[i]` to `edges[i + 1]`; `outside` holds before and after."""

    edges: Ints
    values: Ints
    outside: int

    def at(self, times: Ints) -> Ints:
        return take(self.values, np.searchsorted(self.edges, times, "right") - 1, self.outside)

    def where(self, *values: int) -> Spans:
        kept = among(self.values, values)
        return Spans.union(self.edges[:-1][kept], self.edges[1:][kept], bridge=0)

    def merged(self) -> "Piecewise":
        """The same, with an edge only where the value changes."""
        changes = np.flatnonzero(np.diff(self.values, prepend=self.values[:1] - 1))
        return Piecewise(np.append(self.edges[changes], self.edges[-1:]), self.values[changes], self.outside)


def sorted_edges(*times: Ints) -> Ints:
    edges = np.sort(np.concatenate(times), kind="stable")  # quick on sorted runs
    is_new = np.ones(len(edges), bool)
    is_new[1:] = edges[1:] > edges[:-1]
    return edges[is_new]
