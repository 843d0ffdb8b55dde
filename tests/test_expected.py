"""The tiny cases and the real traces give their expected values, and their parts add up."""

import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from tb_trainprof.advice.summarize import summarize
from tb_trainprof.cli.main import app
from tb_trainprof.summary import TraceSummary
from tests.build import analyse_file
from tests.conftest import SHARED

CASES = Path(__file__).parent / "cases"
TRACES_IN = {"merged_concatenated.pt.trace.json": 2, "two_ranks.tar.gz": 2}
DAMAGE = {"repaired_json", "cut_off", "bad_times", "lost_device_records", "device_clock", "profiler_stall"}
ALSO = {"kernel_at_zero.pt.trace.json": "lost_device_records"}  # The kernel that is left out was launched.
# Where a case asks for any warning that tells the cause: what that warning must say.
CAUSES = {
    "buffer_request.pt.trace.json": r"profiler.*buffer",
    "device_clock_early.pt.trace.json": r"clock",
    "device_records_stop.pt.trace.json": r"GPU records.*stop",
    "graph_kernels_lost.pt.trace.json": r"no kernel",
    "graphed_passes.pt.trace.json": r"(?i)graph.*backward|backward.*graph",
    "no_cupti.pt.trace.json": r"(GPU|device).*not (recorded|traced)",
}


def expectations(folder):
    path = folder / "expected.json"
    return json.loads(path.read_text()) if path.exists() else {}


def look_up(value, path):
    if not path:
        return value
    key, *rest = path
    if key == "#":
        return len(value)
    if key == "*":
        return sum(look_up(item, rest) for item in value)
    return look_up(value[int(key) if isinstance(value, list) else key], rest)


def assert_adds_up(summary):
    for step in [*summary.steps, summary.mean]:
        assert sum(step.phases_ms.values()) == pytest.approx(step.total_ms, abs=1e-6)
        assert min(step.phases_ms.values()) >= 0
    assert sum(part.ms for part in summary.mean.other) == pytest.approx(
        summary.mean.phases_ms["other"], abs=1e-6
    )
    for memory in summary.memory:
        assert sum(memory.at_peak_bytes.values()) == memory.peak_bytes
        assert max(memory.curve.allocated_bytes) == memory.peak_bytes


def run_summary(path):
    result = CliRunner().invoke(app, ["summary", str(path), "--json"])
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", expectations(CASES))
def test_case(name, tmp_path):
    expected = expectations(CASES)[name]
    report = run_summary(shutil.copy(CASES / name, tmp_path))
    if expected.get("error"):
        assert not report["traces"]
        assert re.search("empty|not a profiler trace", report["errors"][0]["message"])
        return
    assert not report["errors"]
    assert len(report["traces"]) == TRACES_IN.get(name, 1)
    plain = report["traces"][0]
    for path, value in expected["values"].items():
        low, high = value if isinstance(value, list) else (value, value)
        assert low <= look_up(plain, path.split(".")) <= high, path
    warnings = {warning["code"]: warning["message"] for warning in plain["warnings"]}
    if expected["warning"] == "any":
        assert any(re.search(CAUSES[name], message) for message in warnings.values()), warnings
    else:
        assert warnings.keys() & DAMAGE == {expected["warning"], ALSO.get(name)} - {None}
    assert_adds_up(msgspec.convert(plain, TraceSummary))


@pytest.mark.parametrize("name", expectations(SHARED / "traces"))
def test_real_trace(shared, name):
    summary = summarize(analyse_file(shared / "traces" / name))
    plain = msgspec.to_builtins(summary)
    for path, value in expectations(shared / "traces")[name]["values"].items():
        keys = path.split(".")
        allowed = 0.01 * value + 0.0005
        if "phases_ms" in keys:
            allowed = 0.03 * look_up(plain, [*keys[:2], "total_ms"])
        assert look_up(plain, keys) == pytest.approx(value, abs=allowed), path
    assert_adds_up(summary)
