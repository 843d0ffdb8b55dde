"""The array code agrees with the obvious loops."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_trainprof.events.arrays import take
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.ranges import Ranges

intervals = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 25)).map(lambda p: (p[0], sum(p))), max_size=25
)
quick = settings(max_examples=150, derandomize=True, deadline=None)


def as_spans(pairs):
    return Spans.union(*np.array(pairs, np.int64).reshape(-1, 2).T)


def instants(pairs):
    return {time for start, end in pairs for time in range(start, end)}


@quick
@given(intervals, intervals)
def test_spans_behave_as_sets(a, b):
    first, second = as_spans(a), as_spans(b)
    for spans, expected in [
        (first | second, instants(a) | instants(b)),
        (first & second, instants(a) & instants(b)),
        (first - second, instants(a) - instants(b)),
    ]:
        assert set(np.flatnonzero(spans.contains(np.arange(70)))) == expected
        assert set(np.flatnonzero(spans.contains_sorted(np.arange(70)))) == expected
        assert spans.time_within(np.array([7]), np.array([31]))[0] == len(expected & set(range(7, 31)))


def holds(outer, inner):
    (track, start, end), (its_track, its_start, its_end) = outer, inner
    return track == its_track and end >= its_end and not start < end == its_start


@quick
@given(intervals, intervals, st.sets(st.integers(0, 49), max_size=40))
def test_nesting_matches_a_search(a, b, chosen):
    rows = sorted(
        [(t, *pair) for t, pairs in enumerate([a, b]) for pair in pairs], key=lambda r: (r[0], r[1], -r[2])
    )
    ranges = Ranges(pl.DataFrame(rows, dict.fromkeys(["track", "start", "end"], pl.Int64), orient="row"))
    parents = [max((j for j in range(i) if holds(rows[j], row)), default=-1) for i, row in enumerate(rows)]
    assert ranges.parent.tolist() == parents
    chains = []
    for row, parent in enumerate(parents):
        chains.append([row, *(chains[parent] if parent >= 0 else [])])
    wanted, around = np.isin(ranges.rows, list(chosen)), [[r for r in one if r in chosen] for one in chains]
    assert ranges.nearest(wanted).tolist() == [one[0] if one else -1 for one in around]
    assert ranges.outermost(wanted).tolist() == [one[-1] if one else -1 for one in around]
    assert ranges.within(wanted).tolist() == [bool(one) for one in around]
    assert ranges.inside(wanted).tolist() == [bool(chosen & set(one[1:])) for one in chains]
    assert set(np.flatnonzero(ranges.holds(wanted))) == {r for one in chains if one[0] in chosen for r in one}
    sizes = [1] * len(rows)
    for row in reversed(range(len(rows))):
        if parents[row] >= 0:
            sizes[parents[row]] += sizes[row]
    assert ranges.subtree_sums(np.ones(len(rows), np.int64)).tolist() == sizes
    innermost = [
        max((i for i, (t, s, e) in enumerate(rows) if t == 1 and s <= now < e), default=-1)
        for now in range(70)
    ]
    assert ranges.at(np.ones(70, np.int64), np.arange(70)).tolist() == innermost


@pytest.mark.parametrize("count", [10, 100_000])
def test_take_is_alike_from_short_and_long_arrays(count):
    assert take(np.arange(count), np.array([3, -1, count, count - 1]), -7).tolist() == [3, -7, -7, count - 1]
