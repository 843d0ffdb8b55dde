"""What a tiny trace costs among many, and whether steps cost alike: `python -m benchmarks.small_traces`."""

import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.inputs import ROOT, fresh_copy
from benchmarks.markdown import print_table, ratio, seconds
from benchmarks.measure import ROUNDS
from tb_trainprof.errors import TrainprofError
from tb_trainprof.store.discovery import trace_file
from tb_trainprof.store.summaries import summarize_without_tables
from tests.build import Builder

STEP_COUNTS = (1000, 5000, 20_000)


def cpu_seconds(trace: Path, rounds: int) -> float:
    """Of one summary, in a process that has made others, as a worker of `trainprof ingest` has."""
    times = []
    with fresh_copy(trace) as copy:
        for _ in range(1 + rounds):
            start = time.process_time()
            summarize_without_tables(trace_file(str(copy)))
            times.append(time.process_time() - start)
    return statistics.median(times[1:])


def of_steps(count: int) -> float:
    built = Builder()
    for step in range(count):
        built.marker(step, 100 * step, 100 * step + 100).iteration(100 * step)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(built.json())
        return cpu_seconds(Path(file.name), ROUNDS)


def of_different_traces() -> list[float]:
    """Each of the test cases once, so that none has the names of the one before."""
    times = []
    for case in sorted((ROOT / "tests/cases").glob("*.pt.trace.json")):
        with suppress(TrainprofError):
            start = time.process_time()
            summarize_without_tables(trace_file(str(case)))
            times.append(time.process_time() - start)
    return times


def main() -> None:
    tiny = (ROOT / f"tests/cases/{name}.pt.trace.json" for name in ("clean", "device_lags"))
    rows = [[one.name, seconds(cpu_seconds(one, 20))] for one in tiny]
    different = of_different_traces()
    rows.append([f"The median of {len(different)} different ones", seconds(statistics.median(different))])
    print_table("A tiny trace", ["Trace", "CPU time"], rows)
    times = {count: of_steps(count) for count in STEP_COUNTS}
    first = times[STEP_COUNTS[0]] / STEP_COUNTS[0]
    rows = [[f"{count:,}", seconds(one), ratio(one / count, first)] for count, one in times.items()]
    print_table("Many steps", ["Steps", "CPU time", "Per step, over the first"], rows)


if __name__ == "__main__":
    main()
