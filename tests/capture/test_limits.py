"""A recording is bounded, and never starts or stops while a CUDA graph is captured."""

import signal
import time

import pytest
import torch

from tb_trainprof import TrainingProfiler
from tb_trainprof.capture.handler.child import Child
from tb_trainprof.capture.profiler import limits, results
from tb_trainprof.capture.profiler.recording import profiler_is_busy
from tests.capture.recordings import markers, train

pytestmark = pytest.mark.usefixtures("no_child")


def work_until_the_recording_ends(each=lambda: None):
    deadline = time.monotonic() + 30
    while profiler_is_busy():
        assert time.monotonic() < deadline
        each()
        torch.ones(2).sum()
        time.sleep(0.005)


@pytest.mark.parametrize(
    "schedule", [{"active": 4, "repeat": 2}, torch.profiler.schedule(wait=1, warmup=1, active=4)]
)
def test_a_step_that_never_ends_is_saved_and_the_next_cycle_is_whole(tmp_path, monkeypatch, caplog, schedule):
    monkeypatch.setattr(limits, "LEAST_STEP_S", 1)
    monkeypatch.setattr(limits, "USUAL_STEPS", 1)
    with TrainingProfiler(tmp_path, config={"schedule": schedule, "watchdog": False}) as profiler:
        train(profiler, 3)
        work_until_the_recording_ends()
        assert markers(tmp_path) == [[2, 3]]
        monkeypatch.undo()
        train(profiler, 9)
    assert markers(tmp_path) == [[2, 3], [8, 9, 10, 11]]
    assert "ended early, as a step has not ended" in caplog.text
    assert signal.getsignal(signal.SIGURG) is signal.SIG_DFL


def test_a_recording_ends_when_memory_has_grown(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(limits, "LEAST_BYTES", 2**26)
    monkeypatch.setattr(limits, "_peak_bytes", lambda: 0)
    held = []
    with TrainingProfiler(tmp_path, config={}) as profiler:
        train(profiler, 2)
        work_until_the_recording_ends(lambda: held.append(b"x" * 2**20))
    assert markers(tmp_path) == [[2]]
    assert "the process has grown by 64" in caplog.text


@pytest.fixture
def capturing(monkeypatch):
    """Holds an item while a graph is being captured. Starting or stopping torch's profiler then fails."""
    state = []

    def strictly(name):
        method = getattr(torch.profiler.profile, name)

        def call(profile):
            if state:
                pytest.fail(f"{name} during a capture")
            return method(profile)

        monkeypatch.setattr(torch.profiler.profile, name, call)

    for name in ("prepare_trace", "start_trace", "stop_trace"):
        strictly(name)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: bool(state))
    return state


@pytest.mark.parametrize(("captured", "recorded"), [(0, [2, 3]), (1, [3]), (2, [2, 3]), (3, [2, 3, 4])])
def test_a_capture_puts_the_start_and_the_end_off(tmp_path, capturing, captured, recorded):
    with TrainingProfiler(tmp_path, config={"schedule": {"active": 2}}) as profiler:
        for step in range(7):
            torch.ones(2).sum()
            capturing[:] = [step] * (step == captured)
            profiler.step()
    assert markers(tmp_path) == [recorded]


def test_stop_during_a_capture_takes_effect_after_it(tmp_path, capturing):
    with TrainingProfiler(tmp_path, config={}) as profiler:
        train(profiler, 3)
        capturing.append(True)
        profiler.stop()
        time.sleep(0.6)
        assert profiler_is_busy()
        capturing.clear()
        work_until_the_recording_ends()
    assert markers(tmp_path) == [[2, 3]]


def test_with_peers_the_child_is_waited_for_far_less_than_nccl_would(tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(Child, "wait", lambda _, timeout: waits.append(timeout))
    monkeypatch.setattr(results, "has_peers", lambda: True)
    with TrainingProfiler(tmp_path) as profiler:
        train(profiler, 5)
    assert 0 < sum(waits) <= 60  # NCCL gives up after ten minutes.
