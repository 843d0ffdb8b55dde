"""A TrainingProfiler that is misused or fails only warns."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from torch.profiler import ProfilerAction, ProfilerActivity

from tb_trainprof import ProfilerConfig, TrainingProfiler
from tests.capture.recordings import markers, traces, train
from tests.versions import needs_recent_torch


def test_an_exception_keeps_the_recording_and_is_raised_unchanged(tmp_path, caplog, capsys):
    error = torch.OutOfMemoryError("no room")
    config = ProfilerConfig(tables="calls", tables_to_log=True, on_trace=lambda path: 1 / 0)
    with pytest.raises(torch.OutOfMemoryError) as raised, TrainingProfiler(tmp_path, config=config) as prof:
        train(prof, 2)
        torch.ones(3).sum()
        raise error
    assert raised.value is error
    assert markers(tmp_path) == [[2]]
    assert "Step 2 raised OutOfMemoryError: no room" in caplog.text
    assert "on_trace failed" in caplog.text
    assert "sorted by calls" in caplog.text + capsys.readouterr().err
    assert "Time per step" in prof.summary


@pytest.mark.parametrize(("steps", "why"), [(0, "step() was never called"), (2, "ended after 2 steps")])
def test_it_says_why_nothing_was_recorded(tmp_path, caplog, steps, why):
    with TrainingProfiler(tmp_path) as profiler:
        train(profiler, steps)
    for text in (caplog.text, profiler.summary):
        assert why in text and "needs 3 steps" in text
    assert not traces(tmp_path)


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ({"schedule": lambda step: 1 / (3 - step) and ProfilerAction.WARMUP}, "ZeroDivisionError"),
        ({"schedule": lambda step: "record"}, "must return a ProfilerAction"),
        ({"profiler_options": {"no_such_option": 1}}, "no_such_option"),
    ],
)
def test_its_own_failures_only_warn(tmp_path, caplog, config, warning):
    with TrainingProfiler(tmp_path, config=config) as profiler:
        train(profiler, 8)
    assert warning in caplog.text and warning in profiler.summary
    assert not torch.autograd._profiler_enabled()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_an_absent_accelerator_only_warns(tmp_path, caplog, no_child):
    with TrainingProfiler(tmp_path, [ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        train(profiler, 5)
    with TrainingProfiler(tmp_path, config={"nvtx": True}) as profiler:
        train(profiler, 5)
    assert "only the CPU is recorded" in caplog.text and "nvtx needs CUDA" in caplog.text
    assert markers(tmp_path) == [[2, 3, 4]]


def test_a_forgotten_start_warns(caplog):
    TrainingProfiler().step()
    assert "before start()" in caplog.text


@needs_recent_torch
def test_a_failed_export_is_tried_again_elsewhere(tmp_path, monkeypatch, no_child):
    export = torch.profiler.profile.export_chrome_trace

    def full_disk(self, path, use_python_export=False):
        export(self, path, use_python_export)
        if not use_python_export:
            Path(path).unlink()

    monkeypatch.setattr(torch.profiler.profile, "export_chrome_trace", full_disk)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with TrainingProfiler(tmp_path / "full") as profiler:
        train(profiler, 5)
    [spare] = tmp_path.glob("trainprof-*")
    assert markers(spare) == [[2, 3, 4]]


def test_another_profiler_is_left_alone(tmp_path, caplog):
    with torch.profiler.profile() as theirs, TrainingProfiler(tmp_path) as ours:
        train(ours, 5)
    assert "another profiler is recording" in caplog.text
    assert sum(event.name == "aten::addmm" for event in theirs.events()) == 10


def test_a_second_of_ours_yields_even_during_warm_up(tmp_path, no_child):
    with TrainingProfiler(tmp_path / "first", total_steps=2) as first:
        with TrainingProfiler(tmp_path / "second", total_steps=1) as second:
            train(second, 1)
        train(first, 2)
    assert "another profiler" in second.summary
    assert markers(tmp_path / "first") == [[1]]


def test_a_forgotten_stop_happens_at_exit(tmp_path):
    script = """
import sys, torch
from tb_trainprof import TrainingProfiler
profiler = TrainingProfiler(sys.argv[1])
profiler.start()
for _ in range(4):
    torch.ones(3).sum()
    profiler.step()
print("polars" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout == "False\n"
    assert markers(tmp_path) == [[2, 3, 4]]
    assert (tmp_path / "profiler_summary.txt").exists()
