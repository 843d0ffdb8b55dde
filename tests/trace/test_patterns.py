"""Few names are matched by `re` and many by Polars, and no result may depend on which."""

from pathlib import Path

import polars as pl
import pytest

from tb_trainprof.advice.summarize import summarize
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import patterns
from tb_trainprof.trace.reader import read_traces

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["unused", "b", "ab", "b\n"])])
@pytest.mark.parametrize("few", [0, 1000])
@pytest.mark.parametrize("last", ["b\n", None])
def test_null_matches_nothing_and_the_end_is_the_very_end(monkeypatch, dtype, few, last):
    monkeypatch.setattr(patterns, "_FEW_BYTES", few)
    texts = patterns.Texts(pl.Series(["ab", None, "b", "ab", last], dtype=dtype))
    assert texts.matching("b$").tolist() == [True, False, True, True, False]
    assert texts.searched_for("^a").tolist() == [True, False, False, True, False]


@pytest.mark.parametrize("name", ["accumulation", "closure", "collectives_correlation_zero", "device_lags"])
def test_a_summary_is_the_same_either_way(monkeypatch, name):
    def summaries():
        with (CASES / f"{name}.pt.trace.json").open("rb") as stream:
            return [summarize(Analysis(trace)) for trace in read_traces(stream)]

    with_re = summaries()
    monkeypatch.setattr(patterns, "_FEW_BYTES", 0)
    assert summaries() == with_re
