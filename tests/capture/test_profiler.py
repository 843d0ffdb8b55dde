"""What a run with a TrainingProfiler prints and leaves."""

import tempfile
import time
import weakref
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

from tb_trainprof import ProfilerConfig, TrainingProfiler, load, torch_profile
from tb_trainprof.jobs.whole_run import read_whole_run
from tb_trainprof.store import files
from tests.capture.recordings import events, markers, traces, train, update
from tests.capture.training import model_and_optimizer


def seeded_run(folder):
    torch.manual_seed(0)
    model, optimizer = model_and_optimizer()
    labelled = []

    def batches():
        for _ in range(12):
            time.sleep(0.01)
            yield torch.randn(16, 32)

    profiler = TrainingProfiler(folder, model=model, optimizer=optimizer, step_offset=100) if folder else None
    with profiler or nullcontext():
        for number, batch in enumerate(profiler.iterate(batches()) if profiler else batches()):
            labelled.append(vars(torch.nn.Module)["__call__"] is not torch.nn.Module._wrapped_call_impl)
            update(model, optimizer, batch)
            if profiler:
                profiler.step(samples=number + 1, tokens=torch.tensor(512))
    return profiler, [*model.parameters(), torch.get_rng_state()], labelled


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    return folder, *seeded_run(folder)


def test_weights_and_random_state_are_bit_identical(default_run):
    assert all(map(torch.equal, default_run[2], seeded_run(None)[1]))


def test_by_default_it_records_three_steps_twice_and_labels_only_those(default_run):
    folder, _, _, labelled = default_run
    assert markers(folder) == [[102, 103, 104], [107, 108, 109]]
    assert [number for number, has_labels in enumerate(labelled) if has_labels] == [2, 3, 4, 7, 8, 9]
    assert "[module]Linear: 2" in {event["name"] for event in events(traces(folder)[0])}


def test_steps_have_their_data_wait_and_counts(default_run):
    steps = load(default_run[0]).summary["steps"]
    assert [(step["samples"], step["tokens"]) for step in steps] == [(8, 512), (9, 512), (10, 512)]
    assert all(step["phases_ms"]["data"] >= 10 for step in steps)


def test_every_step_is_logged(default_run):
    [log] = default_run[0].glob("*.steps.bin")
    run = read_whole_run(files.info(str(log)))
    assert (run.steps, run.windows) == (12, [(102, 104), (107, 109)])
    assert min(run.curves["data_wait_ms"]) >= 10


def test_the_summary_has_one_verdict_and_lists_the_other_recording(default_run):
    folder, profiler, *_ = default_run
    assert (folder / "profiler_summary.txt").read_text(encoding="utf-8") == profiler.summary
    for part in ("the whole run", "Time per step", "Top operators", "Memory on cpu", "Other recordings"):
        assert profiler.summary.count(part) - profiler.summary.count(f"Findings for {part}") == 1
    assert "aten::" in profiler.summary.split("Top operators")[1]


def test_many_recordings_print_little_more_than_one(tmp_path, capsys):
    with TrainingProfiler(tmp_path, config={"schedule": {"active": 1, "repeat": 12}}) as profiler:
        train(profiler, 36)
    assert len(traces(tmp_path)) == 12
    assert capsys.readouterr().err.count("tensorboard --logdir") == 1
    assert (profiler.summary.count("Time per step"), "and 5 more" in profiler.summary) == (1, True)


def test_with_no_folder_only_the_summary_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_and_optimizer()  # torch makes a temporary folder of its own.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    profiler = TrainingProfiler()
    parts = model_and_optimizer()
    for batch in profiler.iterate(torch.randn(3, 16, 32)):
        update(*parts, batch)
    assert "Time per step" in profiler.summary
    assert not list(tmp_path.iterdir())


def test_tables_and_stacks_outlive_a_trace_that_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("LOCAL_RANK", "1")
    seen = []
    config = ProfilerConfig(
        run_id="exp",
        record_shapes=True,
        profile_memory=True,
        keep_traces=False,
        on_trace=lambda path: seen.extend(events(Path(path))),
        tables=["calls", "host_mean_time", "host_self_memory", "device_self_time"],
        tables_by_shape=True,
        table_rows=4,
        folded_stacks=["host"],
    )
    with torch_profile(config, tmp_path, record_function_name="my step") as profiler:
        train(profiler, 7)

    def lines(suffix):
        [path] = (tmp_path / "profiler").glob(f"exp_rank3_local1.*[0-9].{suffix}")
        return path.read_text().splitlines()

    assert not traces(tmp_path / "profiler")
    assert (tmp_path / "profiler" / "exp_rank3_profiler_summary.txt").exists()
    counts = Counter(event["name"] for event in seen if event.get("cat") in ("cpu_op", "user_annotation"))
    assert counts["my step"] == 5
    rows = [line.split() for line in lines("calls.txt")[2:]]
    assert [int(row[1]) for row in rows] == [count for _, count in counts.most_common(4)]
    assert "shapes" in lines("calls.by_shape.txt")[1]
    sizes = [int(line.split()[-1].replace(",", "")) for line in lines("host_self_memory.txt")[2:]]
    operators = [event for event in seen if event.get("cat") in ("cpu_op", "user_annotation")]
    allocated = Counter()
    for block in (event for event in seen if event["name"] == "[memory]"):
        around = [one for one in operators if one["ts"] <= block["ts"] <= one["ts"] + one["dur"]]
        if around:
            allocated[min(around, key=lambda one: one["dur"])["name"]] += max(0, block["args"]["Bytes"])
    assert sizes == [size for _, size in allocated.most_common(4)]
    assert "Not recorded" in lines("device_self_time.txt")[1]
    folded = sum(int(line.rpartition(" ")[2]) for line in lines("host.folded") if "aten::addmm" in line)
    addmm = sum(event["dur"] for event in seen if event["name"] == "aten::addmm")
    assert folded == pytest.approx(addmm, abs=10)


def test_neither_the_model_nor_a_batch_is_kept_alive(tmp_path, no_child):
    model = torch.nn.Linear(2, 2)
    with TrainingProfiler(tmp_path, config=ProfilerConfig(), model=model, total_steps=1) as profiler:
        batches = profiler.iterate(torch.ones(2) for _ in range(3))
        batch = weakref.ref(next(batches))
        assert batch() is None
        next(batches)
        alive = weakref.ref(model)
        del model
        profiler.step()
        assert alive() is None
