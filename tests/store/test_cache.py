import gzip
import shutil

import pytest
from polars.testing import assert_frame_equal

from tb_trainprof.store import cache, tables
from tb_trainprof.store.discovery import trace_file
from tb_trainprof.store.summaries import stored_summaries, summarize_file
from tb_trainprof.trace.tables import TABLES
from tests.store.helpers import copy_case


@pytest.fixture
def file(tmp_path):
    return trace_file(copy_case(tmp_path / "run/w.1.pt.trace.json", "nccl_overlap"))


@pytest.fixture
def reads(monkeypatch):
    """Grows by one each time a trace is really read."""
    calls, read = [], tables.read_traces
    monkeypatch.setattr(
        tables, "read_traces", lambda *args, **more: calls.append(args) or read(*args, **more)
    )
    return calls


def test_a_trace_is_read_once_and_the_cache_gives_the_same_tables(file, reads):
    with tables.open_traces(file) as [fresh]:
        assert len(reads) == 1
    with tables.open_traces(file) as [cached]:
        assert cached.header == fresh.header
        for name in TABLES:
            assert_frame_equal(getattr(cached, name), getattr(fresh, name))
    assert stored_summaries(file) is None
    assert summarize_file(file) == stored_summaries(file)
    assert len(reads) == 1


def test_a_trace_that_was_compressed_after_it_was_found_still_opens(file, tmp_path):
    export = tmp_path / "run" / file.name
    export.with_suffix(".json.gz").write_bytes(gzip.compress(export.read_bytes()))
    export.unlink()
    assert summarize_file(file)[0].steps
    assert not (tmp_path / "run/.trainprof").exists()


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: old[:20] + b"\xff" + old[21:]],
    ids=["emptied", "cut", "changed byte"],
)
@pytest.mark.parametrize("name", ["tables.json", "0.host.parquet"])
def test_a_damaged_entry_is_rebuilt(file, tmp_path, reads, name, damage):
    right = summarize_file(file)
    entry = tmp_path / "run/.trainprof" / file.name
    for path in (entry / "summary.json", entry / name):
        path.write_bytes(damage(path.read_bytes()))
    assert summarize_file(file) == right == stored_summaries(file)
    tables.open_analyses(file)
    assert len(reads) == 2


def test_a_changed_trace_or_new_facts_make_an_entry_stale(file, tmp_path):
    before = summarize_file(file)
    file = trace_file(copy_case(tmp_path / "run" / file.name, "clean"))
    assert not tables.has_tables(file)
    assert summarize_file(file) != before

    (tmp_path / "run/w.1.facts.json").write_text('{"format": 1, "rank": 3}')
    assert stored_summaries(file) is None


@pytest.mark.parametrize(("version", "times_read"), [("ANALYSIS_VERSION", 1), ("TABLES_VERSION", 2)])
def test_only_a_new_reader_reads_the_trace_again(file, reads, monkeypatch, version, times_read):
    before = summarize_file(file)
    monkeypatch.setattr(cache, version, getattr(cache, version) + 1)
    assert stored_summaries(file) is None
    assert summarize_file(file) == before == stored_summaries(file)
    assert len(reads) == times_read


def test_a_moved_run_keeps_its_results_under_its_new_name(file, tmp_path):
    summarize_file(file)
    moved = trace_file(shutil.move(tmp_path / "run", tmp_path / "moved") / file.name)
    assert [(one.run, one.path) for one in stored_summaries(moved)] == [("moved", moved.path)]


def test_a_folder_without_a_write_bit_is_left_alone(file, tmp_path):
    (tmp_path / "run").chmod(0o555)
    assert summarize_file(file) == stored_summaries(file)
    assert tables.has_tables(file)
    assert [path.name for path in (tmp_path / "run").iterdir()] == [file.name]


def test_a_trace_opens_with_nowhere_to_write(file, tmp_path, monkeypatch):
    (tmp_path / "run/.trainprof").write_text("a file in the way")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "run/.trainprof"))
    assert summarize_file(file)[0].steps
    assert stored_summaries(file) is None


@pytest.mark.parametrize("linked", [".trainprof", ".trainprof/w.1.pt.trace.json/summary.json"])
def test_a_link_in_the_cache_is_not_followed(file, tmp_path, linked):
    summarize_file(file)
    inside = tmp_path / "run" / linked
    inside.symlink_to(inside.rename(tmp_path / "elsewhere"))
    assert stored_summaries(file) is None
