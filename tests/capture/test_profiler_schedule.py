"""Which steps a TrainingProfiler records, and how."""

import json
import time
from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from torch.profiler import ProfilerAction

from tb_trainprof import ProfilerConfig, Schedule, TrainingProfiler
from tb_trainprof.capture.handler.child import Child
from tb_trainprof.capture.profiler import session
from tb_trainprof.capture.profiler.recording import profiler_is_busy, torch_options
from tb_trainprof.jobs.formats import write_request
from tests.capture.recordings import events, markers, traces, train


@pytest.mark.parametrize(
    ("options", "steps", "expected"),
    [
        ({"total_steps": 1}, 1, [[0]]),
        ({"total_steps": 3}, 3, [[1, 2]]),
        ({"config": {"schedule": None}}, 2, [[0, 1, 2]]),
        ({"config": {"schedule": {"wait": 0, "warmup": 0, "active": 1, "repeat": 0}}}, 2, [[0], [1]]),
        ({"config": {"schedule": lambda n: ProfilerAction(2 if n in (1, 2) else 0)}}, 5, [[1, 2]]),
        ({"config": {"ranks": [1]}}, 8, []),
        ({"config": {"enabled": False}}, 8, []),
    ],
)
def test_which_steps_are_recorded(tmp_path, no_child, options, steps, expected):
    with TrainingProfiler(tmp_path, **options) as profiler:
        train(profiler, steps)
    assert markers(tmp_path) == expected


def test_the_short_pause_costs_the_trace_nothing(tmp_path, no_child):
    def content(name, options):
        config = ProfilerConfig(record_shapes=True, profile_memory=True, profiler_options=options)
        with TrainingProfiler(tmp_path / name, config=config) as profiler:
            train(profiler, 7)
        kept = [one for one in events(traces(tmp_path / name)[0]) if one["name"] != "Python GC"]
        timed = [one for one in kept if one.get("cat") in ("cpu_op", "fwdbwd", "user_annotation")]
        shapes = Counter((one["name"], *sorted(one.get("args", {}))) for one in timed)
        return shapes, any(one["name"] == "[memory]" and "Bytes" in one["args"] for one in kept)

    assert content("ours", {}) == content("plain", {"experimental_config": None})


def test_sync_events_are_asked_for_unless_the_user_has_a_config():
    def given(**options):
        return torch_options(ProfilerConfig(**options), print)["experimental_config"]

    own = torch.profiler._ExperimentalConfig()
    assert given(profiler_options={"experimental_config": own}) is own
    # torch shows the flag only in the pickled state.
    asking = torch.profiler._ExperimentalConfig(enable_cuda_sync_events=True)
    assert given(with_stack=True).__getstate__() == asking.__getstate__() != own.__getstate__()


@pytest.mark.parametrize(
    ("schedule", "steps", "expected_ms", "analysed_after"),
    [
        (Schedule(skip_first=5, active=2), 20, 10, 9),
        (Schedule(active=2), 20, 10, 9),
        (Schedule(active=2), 8, None, 8),
        (Schedule(wait=0, warmup=9, active=2, repeat=0), 21, None, 20),
    ],
)
def test_the_step_without_the_profiler_is_saved(
    tmp_path, monkeypatch, schedule, steps, expected_ms, analysed_after
):
    clock_ms, submitted = [], []
    monkeypatch.setattr(session, "perf_counter_ns", lambda: sum(clock_ms) * 10**6)
    monkeypatch.setattr(Child, "submit", lambda *_, **__: submitted.append(len(clock_ms)))
    with TrainingProfiler(tmp_path, config={"schedule": schedule}) as profiler:
        for step in range(steps):
            clock_ms.append(500 if step == 0 else 30 if profiler_is_busy() else 10)
            profiler.step()
    facts = json.loads(min(tmp_path.glob("*.facts.json")).read_text())
    assert (facts["unrecorded_step_ms"], submitted[0]) == (expected_ms, analysed_after)


def test_stacks_are_recorded_when_asked_for(tmp_path, no_child, recwarn):
    with TrainingProfiler(tmp_path, with_stack=True, total_steps=1) as profiler:
        train(profiler, 1)
    assert any(event["name"].endswith(": update") for event in events(traces(tmp_path)[0]))
    assert not [one for one in recwarn if "trace_only" in str(one.message)]


def test_nvtx_ranges_lie_inside_the_capture_range(tmp_path, monkeypatch):
    calls = []

    @contextmanager
    def noted(name):
        calls.append(f"+{name}")
        yield
        calls.append(f"-{name}")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda.profiler, "profile", lambda: noted("capture"))
    monkeypatch.setattr(torch.autograd.profiler, "emit_nvtx", lambda **_: noted("nvtx"))
    with TrainingProfiler(tmp_path, config={"nvtx": True, "schedule": {"active": 2}}) as profiler:
        for step in range(5):
            calls.append(step)
            profiler.step()
    assert calls == [0, 1, "+capture", "+nvtx", 2, 3, "-nvtx", "-capture", 4]
    assert not traces(tmp_path)


def test_a_request_starts_a_recording(tmp_path, no_child):
    with TrainingProfiler(tmp_path, config={"schedule": Schedule(skip_first=99, active=2)}) as profiler:
        write_request(str(tmp_path))
        train(profiler, 6)
    assert markers(tmp_path) == [[2, 3]]


def test_slow_steps_start_a_recording(tmp_path, no_child):
    config = ProfilerConfig(schedule=Schedule(skip_first=99, active=1), slow_factor=3, max_recordings=1)
    with TrainingProfiler(tmp_path, config=config) as profiler:
        for seconds in [0] * 20 + [0.03] * 6 + [0] * 2 + [0.03] * 6:
            time.sleep(seconds)
            profiler.step()
    assert len(markers(tmp_path)) == 1
