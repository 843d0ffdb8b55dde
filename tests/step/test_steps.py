import pytest

from tests.build import LOADER, Builder


def phases(step):
    return {phase: pytest.approx(ms, abs=0.01) for phase, ms in step.phases_ms.items() if ms}


def test_markers_between_forward_and_backward_are_recut():
    trace = Builder().node(50, 90).update(90, 100)
    for n in (1, 2):
        trace.iteration(100 * n).marker(n, 100 * n - 50, 100 * n + 50)
    trace.label(LOADER, 300, 320).op("aten::mm", 320, 350).marker(3, 250, 350)
    steps = trace.summary().steps
    assert [(step.step, step.partial) for step in steps] == [(0, True), (1, False), (2, False), (3, True)]
    assert phases(steps[1]) == {"data": 20, "forward": 30, "backward": 40, "optimizer": 10}


def test_markers_stepped_from_an_optimizer_hook_are_recut():
    trace = Builder()
    for n in range(3):
        trace.iteration(100 * n).marker(n, max(100 * n - 1, 0), 100 * n + 99)
    assert [step.total_ms for step in trace.summary().steps[:2]] == [100, 100]


def test_back_to_back_updates_end_one_step():
    trace = Builder()
    for at in (0, 110):
        trace.iteration(at).update(at + 100, at + 110, "Adam")
    assert [step.phases_ms["optimizer"] for step in trace.summary().steps] == [20, 20]


def test_without_updates_each_pass_ends_a_step():
    trace = Builder().op("aten::mm", 0, 10).node(10, 30).op("aten::mm", 30, 40).node(40, 70)
    assert [step.total_ms for step in trace.summary().steps] == [30, 40]


def test_an_update_from_a_gradient_hook_is_not_backward():
    trace = Builder().op("aten::mm", 0, 10).node(10, 30).update(20, 28).node(30, 50).update(40, 48)
    (step,) = trace.summary().steps
    assert phases(step) == {"forward": 10, "backward": 24, "optimizer": 16}


def test_a_step_that_compiles_is_left_out_of_the_mean():
    trace = (
        Builder().marker(0, 0, 1100).label("_compile.compile_inner (dynamo_timed)", 0, 1000).iteration(1000)
    )
    summary = trace.marker(1, 1100, 1200).iteration(1100).summary()
    assert [step.partial for step in summary.steps] == [True, False]
    assert summary.mean.total_ms == 100


def test_evaluation_counts_in_the_mean():
    trace = Builder().marker(0, 0, 150).iteration(0).label(LOADER, 100, 120).op("aten::mm", 120, 150)
    mean = trace.summary().mean
    assert (mean.total_ms, mean.phases_ms["data"], mean.phases_ms["evaluation"]) == (150, 20, 50)


def test_a_teacher_stays_forward_and_its_share_is_known():
    trace = Builder().op("aten::mm", 0, 10).op("aten::mm", 10, 30, args={"Sequence number": 4})
    (step,) = trace.node(30, 60, args={"Sequence number": 4}).summary().steps
    assert (step.phases_ms["forward"], step.no_grad_ms) == (30, 10)


def steps_with_pauses(*steps):
    """Each step is (layers without gradients, the one after which it pauses or None). Layers take 1 ms."""
    trace = Builder()
    for n, (layers, pause_after) in enumerate(steps):
        at, number = 100 * n, {"Sequence number": n}
        for layer in range(1, layers + 1):
            trace.op("aten::linear", at, at + 1)
            at += 4 if layer == pause_after else 1
        trace.op("aten::linear", at, at + 1, args=number).node(at + 1, at + 3, args=number)
        trace.update(at + 3, 100 * n + 100).marker(n, 100 * n, 100 * n + 100)
    return trace.summary()


@pytest.mark.parametrize("pause_after", range(1, 9))
def test_a_pause_in_one_step_leaves_a_frozen_encoder_whole(pause_after):
    summary = steps_with_pauses((8, None), (8, pause_after), (8, None), (8, None))
    assert [(step.phases_ms["evaluation"], step.no_grad_ms) for step in summary.steps] == [(0, 8)] * 4


@pytest.mark.parametrize(
    ("steps", "evaluation_ms"),
    [
        pytest.param([(8, 8), (8, 8), (8, None)], [8, 8, 8], id="one reward comes at once"),
        pytest.param([(8, 5), (8, 5), (8, 2)], [5, 5, 5], id="one rollout pauses elsewhere"),
        pytest.param([(8, None), (8, None), (11, 3)], [0, 0, 3], id="validation before one step"),
        pytest.param([(8, 8), (5, 5), (6, 6)], [8, 5, 6], id="rollouts of any length"),
    ],
)
def test_steps_that_start_alike_are_cut_alike(steps, evaluation_ms):
    assert [step.phases_ms["evaluation"] for step in steps_with_pauses(*steps).steps] == evaluation_ms


def test_a_prefetch_between_forward_and_backward_leaves_the_forward():
    trace = Builder().op("aten::mm", 0, 10).label(LOADER, 10, 30).op("aten::ones_like", 30, 31).node(31, 60)
    assert phases(trace.summary().steps[0]) == {"forward": 10, "data": 20, "backward": 29, "other": 1}


def test_ddp_waiting_for_gloo_is_communication_and_its_callback_is_backward():
    trace = Builder().marker(0, 0, 100).op("aten::mm", 0, 20).node(20, 50).op("aten::mm", 20, 50)
    trace.label("gloo:all_reduce", 40, 80, tid=5).op("aten::as_strided", 80, 81)
    trace.op("torch.distributed.ddp.reducer::copy_bucket_to_grad", 81, 90).update(90, 100)
    (step,) = trace.summary().steps
    assert phases(step) == {"forward": 20, "backward": 40, "communication": 30, "optimizer": 10}
    assert step.host_ms["backward"] == 70


def test_work_queued_before_the_recording_delays_the_first_window():
    trace = Builder().marker(0, 0, 100).iteration(0).kernel("old", None, 0, 40).kernel("gemm", 21, 40, 130)
    summary = trace.summary()
    assert (summary.steps[0].total_ms, summary.device.busy_ms) == (90, 130)


@pytest.mark.parametrize(("label", "phase"), [("## Load Batch ##", "data"), ("sparse_data_dist", "other")])
def test_only_a_whole_name_is_a_label(label, phase):
    trace = Builder().label(label, 0, 50).op("aten::mm", 50, 60).node(60, 70)
    assert trace.summary().steps[0].phases_ms[phase] == 50


def test_other_is_itemised():
    trace = Builder().marker(0, 0, 160).iteration(0).op("aten::norm", 100, 110).label("save", 110, 130)
    parts = [(part.name, part.ms) for part in trace.summary().mean.other]
    assert parts == [("Python code after optimizer.step()", 30), ("save", 20), ("aten::norm", 10)]


def test_what_was_not_recorded_is_none():
    trace = Builder().iteration(0).add("cuda_runtime", "cudaLaunchKernel", 21, 22, args={"correlation": 1})
    summary = trace.summary()
    assert (summary.device, summary.steps[0].device_ms, summary.steps[0].peak_bytes) == (None, None, None)
    assert "device_not_recorded" in [warning.code for warning in summary.warnings]


def test_recomputation_on_another_thread_does_not_steal_a_node():
    number = {"Sequence number": 7}
    trace = Builder().op("aten::mm", 0, 10, args=number).node(10, 20, tid=2, args={"Sequence number": 8})
    host = (
        trace.op("aten::linear", 11, 19, tid=2, args=number).node(20, 30, tid=2, args=number).analysis().host
    )
    assert host.column("name", host.forward_of_node[-1:]).item() == "aten::mm"


@pytest.mark.parametrize(("batches", "partial"), [(1, True), (2, False)])
def test_validation_after_the_last_step_is_a_stub_unless_it_has_steps_of_its_own(batches, partial):
    trace = Builder().marker(1, 0, 100).iteration(0)
    for n in range(2, 2 + batches):
        trace.marker(n, 100 * n - 100, 100 * n).op("aten::linear", 100 * n - 100, 100 * n)
    assert trace.summary().steps[-1].partial == partial


def test_a_step_that_takes_no_time_gets_no_advice():
    trace = Builder().marker(1, 0, 0).op("aten::mm", 0, 10).label("gloo:all_reduce", 1, 5, tid=2)
    assert trace.summary().findings == []
