"""A table of 100,000 rows against one of 1,000, in a browser: `python -m benchmarks.tables`."""

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.markdown import print_table, ratio, seconds
from tests.browser.harness import TensorBoard, plugin_frame, run_browser, run_tensorboard
from tests.build import Builder

SIZES = (1_000, 100_000)
ACTIONS = ("First page", "Another page", "Sort by time", "Sort by name", "Search")


def write_trace(folder: Path, operators: int) -> None:
    trace = Builder().marker(1, 0, operators)
    for n in range(operators):
        trace.op(f"custom::op_{n}", n, n + (n * 7919 % 997 + 1) / 1000)
    folder.mkdir()
    (folder / "worker.pt.trace.json").write_bytes(trace.json())


def measure(server: TensorBoard, page: Page, run: str) -> list[float]:
    """From each action until the table's first row has changed."""
    server.ask("table", trace=server.trace_id(run), name="steps")  # Reading the trace is not the subject.
    frame = plugin_frame(page)
    table = frame.get_by_role("table", name="operators")
    first_cell = table.locator("tbody td").first
    actions: list[Callable[[], object]] = [
        lambda: server.open(page, run, in_tab=True, view="operators"),
        frame.get_by_label("Next rows").click,
        table.get_by_role("button", name="CPU total").click,
        table.locator("th").first.locator("button").click,
        lambda: frame.get_by_label("Search operators").fill("OP_77"),
    ]
    times, shown = [], ""
    for act in actions:
        start = time.perf_counter()
        act()
        first_cell.filter(has_not_text=re.compile(f"^{shown}$")).wait_for()
        times.append(time.perf_counter() - start)
        shown = first_cell.text_content() or ""
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as logdir:
        for size in SIZES:
            write_trace(Path(logdir, str(size)), size)
        with run_tensorboard("--logdir", logdir, "--load_fast=false") as server, run_browser() as browser:
            short, long = (measure(server, browser.new_page(), str(size)) for size in SIZES)
    rows = [
        [question, seconds(few), seconds(many), ratio(many, few)]
        for question, few, many in zip(ACTIONS, short, long, strict=True)
    ]
    print_table("A long table", ["Action", *(f"{size:,} rows" for size in SIZES), "Ratio"], rows)


if __name__ == "__main__":
    main()
