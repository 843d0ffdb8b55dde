from contextlib import closing

from tb_trainprof.loading.background import BackgroundLoader
from tb_trainprof.runtime.process import Budget
from tb_trainprof.store.discovery import trace_file
from tb_trainprof.store.manifest import has_tables
from tests.store.helpers import copy_case, until, worker_processes


def settle(loader, file, **options):
    return until(lambda: (status := loader.request(file, **options)).state != "loading" and status)


def test_workers_are_bounded_and_leave_when_idle(tmp_path):
    files = [trace_file(copy_case(tmp_path / f"w{index}.json")) for index in range(5)]
    counts = []

    def all_ready():
        counts.append(len(worker_processes()))
        return {loader.request(file).state for file in files} == {"ready"}

    with closing(BackgroundLoader(workers=2)) as loader:
        assert {loader.request(file).state for file in files} == {"loading"}
        until(all_ready)
        assert 1 <= max(counts) <= 2
        until(lambda: not worker_processes())

        next(tmp_path.glob(".trainprof/w0.json/*.parquet")).unlink()
        assert not has_tables(files[0])
        assert settle(loader, files[0], tables=True).summaries
        assert has_tables(files[0])


def test_a_dead_worker_fails_only_its_own_file(tmp_path):
    first, second = (trace_file(copy_case(tmp_path / name)) for name in ("a.json", "b.json"))
    with closing(BackgroundLoader(workers=1)) as loader:
        loader.request(first)
        loader.request(second)
        until(worker_processes)[0].kill()
        assert settle(loader, first).reason == "the worker process was killed by signal 9"
        assert settle(loader, second).state == "ready"


def test_a_worker_past_its_memory_or_time_is_stopped_with_the_setting_named(tmp_path):
    file = trace_file(copy_case(tmp_path / "a.json"))
    with closing(BackgroundLoader(budget=Budget(memory_bytes=2**20))) as loader:
        assert "over 1.0 MiB of memory (TRAINPROF_WORKER_MEMORY_MB)" in settle(loader, file).reason
    with closing(BackgroundLoader(budget=Budget(seconds_per_call=0.01))) as loader:
        assert "TRAINPROF_WORKER_SECONDS" in settle(loader, file).reason


def test_a_file_that_failed_is_read_again_when_it_changes(tmp_path):
    path = tmp_path / "w.pt.trace.json"
    path.touch()
    with closing(BackgroundLoader()) as loader:
        assert path.name in settle(loader, trace_file(path)).reason
        assert settle(loader, trace_file(copy_case(path))).state == "ready"
