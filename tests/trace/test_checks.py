"""Damage to a sound trace is found and told, and the steps that it spares keep their values."""

import gzip
import json

import pytest

from tb_trainprof.advice.summarize import summarize
from tb_trainprof.step.analysis import Analysis
from tests.build import Builder, read
from tests.trace.sample import codes

HOUR_US = 3600 * 10**6


def job(steps=4):
    """Steps of 100 ms, in which the GPU runs forward for 29 ms, backward for 60 and the optimizer for 10."""
    trace = Builder()
    for n in range(steps):
        at = 100 * n
        trace.marker(n, at, at + 100).op("aten::mm", at, at + 10).node(at + 10, at + 25)
        trace.update(at + 25, at + 30).op("aten::add_", at + 25, at + 30)
        trace.kernel("gemm", at + 0.99, at + 1, at + 30).kernel("gemm_grad", at + 11, at + 30, at + 90)
        trace.kernel("axpy", at + 26, at + 90, at + 100)
        trace.add("cuda_runtime", "cudaStreamSynchronize", at + 30, at + 100, args={"correlation": 900 + n})
    return trace


def of(trace, category, name=""):
    return [event for event in trace.events if event.get("cat") == category and name in event["name"]]


def without(trace, events):
    trace.events = [event for event in trace.events if not any(event is gone for gone in events)]
    return trace


def warnings_of(trace):
    return codes(read(trace.json())[0])


def totals(summary):
    return [step.total_ms for step in summary.steps]


def partial(summary):
    return [step.step for step in summary.steps if step.partial]


@pytest.mark.parametrize("hours", [-1, 1])
@pytest.mark.parametrize("which", [0, 4, -1])
@pytest.mark.parametrize("category", ["kernel", "gpu_memcpy", "cuda_runtime"])
def test_a_record_an_hour_away_changes_no_step(category, which, hours):
    trace = job()
    for at in range(0, 500, 80):
        trace.kernel(
            "Memcpy", at % 400 + 2, at % 400 + 3, at % 400 + 4, 1, 9, "gpu_memcpy", "cudaMemcpyAsync"
        )
    for event in trace.events:
        event["ts"] += 2 * HOUR_US
    of(trace, category, "Launch" * (category == "cuda_runtime"))[which]["ts"] += hours * HOUR_US
    summary = trace.summary()
    assert [(step.start_ms, step.total_ms) for step in summary.steps] == [(100 * n, 100) for n in range(4)]
    assert "bad_times" in warnings_of(trace)
    assert "device_clock" not in warnings_of(trace)


def test_a_collective_that_hangs_for_an_hour_is_real():
    trace = job().kernel("ncclKernel_AllReduce", 320, 400, 3_600_000, stream=20)
    trace.kernel("late", 321, 3_600_000, 3_600_001, stream=21)
    assert warnings_of(trace) == []
    assert totals(trace.summary())[-1] == 3_600_001 - 300


@pytest.mark.parametrize("early_us", [300, 8_000, HOUR_US, -HOUR_US])
def test_a_wrong_clock_is_corrected(early_us):
    trace = job()
    for event in trace.events:
        event["ts"] += 2 * HOUR_US - early_us * (event["cat"] == "kernel")
    assert warnings_of(trace) == ["device_clock"]
    assert trace.summary().mean.phases_ms == pytest.approx(job().summary().mean.phases_ms, abs=0.02)


@pytest.mark.parametrize("which", [0, 7])
def test_one_early_kernel_does_not_move_the_others(which):
    trace = job()
    of(trace, "kernel")[which]["ts"] -= 150_000
    assert warnings_of(trace) == ["bad_times", "lost_device_records"]
    assert totals(trace.summary()) == [100] * 4


@pytest.mark.parametrize("which", [0, 5, -2, -1])
def test_an_overrun_is_cut_back(which):
    trace = job().add("cuda_runtime", "cudaDeviceSynchronize", 399.9, 400)
    of(trace, "kernel")[which]["dur"] += 1_600_000
    assert warnings_of(trace) == ["bad_times"]
    assert totals(trace.summary()) == pytest.approx([100] * 4, abs=1)


@pytest.mark.parametrize("which", [slice(3, 6), slice(None, None, 4), slice(-1, None)])
def test_overruns_that_hide_each_other_or_have_no_witness_are_cut_back(which):
    trace = job()
    for kernel in of(trace, "kernel")[which]:
        kernel["dur"] += HOUR_US
    assert warnings_of(trace) == ["bad_times"]
    assert trace.summary().mean == job().summary().mean


@pytest.mark.parametrize("has_launch", [True, False])
def test_a_kernel_stamped_after_its_successors_is_left_out(has_launch):
    trace = job()
    of(trace, "kernel")[0]["ts"] += 500_000
    without(trace, [] if has_launch else of(trace, "cuda_runtime", "Launch")[:1])
    assert "bad_times" in warnings_of(trace)
    assert totals(trace.summary()) == [100] * 4


@pytest.mark.parametrize("late_ms", [-500, 150, 500])
def test_one_misplaced_launch_does_not_move_the_clock(late_ms):
    trace = job()
    of(trace, "cuda_runtime", "Launch")[4]["ts"] += late_ms * 1000
    assert "device_clock" not in warnings_of(trace)
    assert totals(trace.summary()) == [100] * 4


def test_steps_are_partial_if_most_kernels_have_no_launch():
    trace = job()
    for number, kernel in enumerate(of(trace, "kernel")):
        kernel["tid"], kernel["args"]["correlation"] = 7 + number % 2, 0
    assert partial(trace.summary()) == [0, 1, 2, 3]


def test_the_step_that_waits_for_lost_kernels_is_partial_too():
    trace = Builder()
    for n in range(5):  # The host takes 40 ms for a step, and the GPU 100.
        trace.marker(n, 40 * n, 40 * n + 40).op("aten::mm", 40 * n, 40 * n + 10).node(
            40 * n + 10, 40 * n + 30
        )
        trace.kernel("gemm", 40 * n + 1, 100 * n + 2, 100 * n + 102)
    summary = without(trace, of(trace, "kernel")[1:2]).summary()
    assert (partial(summary), totals(summary)[3:]) == ([1, 2], [100, 100])


def test_real_overlap_on_a_stream_stays():
    dependent = Builder().marker(0, 0, 50).kernel("primary", 1, 2, 20).kernel("dependent", 1.1, 5, 10)
    dependent.kernel("third", 1.2, 20, 30)
    graph = Builder().marker(0, 0, 50).kernel("long", 1, 2, 30, call="cudaGraphLaunch")
    for at in (3, 5, 7):
        graph.kernel("branch", None, at, at + 1, args={"correlation": 100})
    for trace in (dependent, graph):
        assert warnings_of(trace) == []
        assert trace.summary().device.busy_ms == 28


@pytest.mark.parametrize("categories", [["kernel"], ["cuda_runtime"], ["kernel", "cuda_runtime"]])
def test_work_with_correlation_zero_keeps_its_phase(categories):
    trace = job()
    for category in categories:
        for event in of(trace, category):
            event["args"]["correlation"] = 0
    assert warnings_of(trace) == ["unlinked_kernels"]
    assert trace.summary().mean == job().summary().mean


def test_collectives_with_correlation_zero_are_neither_lost_nor_older():
    trace = job()
    for n in range(4):
        trace.kernel("ncclDevKernel", 100 * n + 12, 100 * n + 50, 100 * n + 60, stream=20 + n % 2)
    for event in of(trace, "kernel", "nccl"):
        event["args"]["correlation"] = 0
    summary = trace.summary()
    assert warnings_of(trace) == []
    assert (totals(summary), summary.device.communication_ms) == ([100] * 4, 40)
    assert summary.mean.device_ms["communication"] == 10
    assert warnings_of(without(trace, of(trace, "cuda_runtime")[-1:])) == ["unlinked_kernels"]


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("categories", [["kernel"], ["kernel", "cuda_runtime"]])
@pytest.mark.parametrize(
    ("first", "last", "blind"), [(200, 400, [2, 3]), (100, 200, [1]), (210, 400, [2, 3])]
)
def test_steps_without_their_records_are_partial(categories, first, last, blind, markers):
    trace = job()
    without(trace, [] if markers else of(trace, "user_annotation", "ProfilerStep"))
    events = [event for category in categories for event in of(trace, category)]
    summary = without(trace, [e for e in events if first <= e["ts"] / 1000 - 1000 < last]).summary()
    assert [number for number in partial(summary) if number < 4] == blind
    assert summary.mean.device_ms["backward"] == 60
    assert "lost_kernels" in [finding.rule for finding in summary.findings]


def test_a_copy_that_is_set_aside_is_not_blamed_on_full_buffers():
    trace = job()
    copy = max(of(trace, "kernel"), key=lambda kernel: kernel["dur"])
    [call] = (
        one
        for one in of(trace, "cuda_runtime")
        if one["args"] == {"correlation": copy["args"]["correlation"]}
    )
    call["name"], copy["cat"], copy["ts"] = "cudaMemcpyAsync", "gpu_memcpy", copy["ts"] + 3600 * 10**6
    summary = trace.summary()
    assert {warning.code for warning in summary.warnings} & {"bad_times", "rule_failed"} == {"bad_times"}
    assert len(partial(summary)) == 1
    assert "lost_kernels" not in [finding.rule for finding in summary.findings]


def test_launches_that_run_nothing_are_not_lost():
    trace = job().add("cuda_runtime", "cudaStreamBeginCapture", 2, 3)
    trace.add("cuda_runtime", "cudaLaunchKernel", 4, 5, args={"correlation": 700})
    trace.add("cuda_runtime", "cudaStreamEndCapture", 6, 7)
    trace.add("cuda_runtime", "cudaMemsetAsync", 8, 9, args={"correlation": 701})
    trace.add("cuda_driver", "cuLaunchKernel", 11.001, 11.002, args={"correlation": 702})
    for at in range(0, 400, 100):
        trace.kernel("graphed", at + 12, at + 13, at + 14, stream=8, call="cudaGraphLaunch")
        trace.add("cuda_runtime", "cudaGraphLaunch", at + 15, at + 16, args={"correlation": 2000 + at})
    assert warnings_of(trace) == []


@pytest.mark.parametrize(
    ("name", "start", "end", "stalled"),
    [
        ("Activity Buffer Request", 120, 140, [1]),
        ("Activity Buffer Request", 120, 120.05, []),
        ("Activity Buffer Request", 151, 190, []),  # The GPU has work meanwhile.
        ("Buffer Flush", 120, 140, []),  # No call waits for it.
        ("Command Buffer Full", 120, 140, []),
    ],
)
def test_only_a_stall_that_costs_time_voids_a_step(name, start, end, stalled):
    trace = Builder().add("overhead", name, start, end, tid=0, pid=-1)
    for at in range(0, 300, 100):
        trace.marker(at // 100, at, at + 100).iteration(at).kernel("gemm", at + 49, at + 50, at + 95)
    assert partial(trace.summary()) == stalled


def test_an_overflowed_size_is_unknown():
    trace = job().kernel("Memcpy", 2, 3, 4, 1, 9, "gpu_memcpy", "cudaMemcpyAsync", {"bytes": 2**64 - 5})
    assert warnings_of(trace) == ["bad_sizes"]
    assert read(trace.json())[0].work["bytes"].drop_nulls().is_empty()


def real_trace(shared, run):
    [path] = (shared / "traces" / run).iterdir()
    return json.loads(gzip.decompress(path.read_bytes()))


def test_a_pasted_step_is_set_aside(shared):
    [trace] = read(json.dumps(real_trace(shared, "a100_triton_tiny")).encode())
    assert codes(trace) == ["bad_times"]
    assert summarize(Analysis(trace)).steps[0].total_ms < 2


@pytest.mark.parametrize("categories", [["kernel"], ["kernel", "cuda_runtime"]])
def test_records_that_stop_at_a_graph_replay_void_its_step(shared, categories):
    trace = real_trace(shared, "rtx3060_compile_cudagraphs_after")
    kernels = sorted((e for e in trace["traceEvents"] if e.get("cat") == "kernel"), key=lambda e: e["ts"])
    cut = kernels[-100]
    if "cuda_runtime" in categories:
        gone = [
            e
            for e in trace["traceEvents"]
            if e.get("args", {}).get("correlation", 0) >= cut["args"]["correlation"]
        ]
    else:
        gone = kernels[-100:]
    gone = set(map(id, gone))
    trace["traceEvents"] = [e for e in trace["traceEvents"] if id(e) not in gone]
    steps = summarize(Analysis(read(json.dumps(trace).encode())[0])).steps
    assert [step.partial for step in steps] == [False] * 4 + [True]


@pytest.mark.parametrize("damage", ["early", "stray", "overrun", "zero", "stop"])
def test_damage_to_a_real_trace_spares_its_second_step(shared, damage):
    trace = real_trace(shared, "rtx3060_compile_cudagraphs_before")

    def summary():
        return summarize(Analysis(read(json.dumps(trace).encode())[0]))

    sound = summary()
    kernels = sorted((e for e in trace["traceEvents"] if e.get("cat") == "kernel"), key=lambda e: e["ts"])
    if damage == "early":
        for event in trace["traceEvents"]:
            event["ts"] -= 20_000 * (event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))
    elif damage == "stray":
        kernels[-300]["ts"] += HOUR_US
    elif damage == "overrun":
        kernels[300]["dur"] += 40_000
    elif damage == "zero":
        for kernel in kernels[400:900:50]:
            kernel["args"]["correlation"] = 0
    else:
        last = kernels[-400]["args"]["correlation"]
        trace["traceEvents"] = [
            e for e in trace["traceEvents"] if e.get("args", {}).get("correlation", 0) < last
        ]
    damaged = summary()
    assert len(damaged.warnings) == len(sound.warnings) + 1
    assert damaged.steps[1].device_ms == pytest.approx(sound.steps[1].device_ms, abs=0.01)
    assert damaged.mean.total_ms == pytest.approx(sound.mean.total_ms, rel=0.01)
