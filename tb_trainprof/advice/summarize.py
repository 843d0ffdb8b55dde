"""Puts a trace's numbers, findings and warnings together."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl

from tb_trainprof.advice.bound import what_bounds
from tb_trainprof.advice.doubts import doubtful_time, find_doubts, start_up_warning
from tb_trainprof.advice.headline import headline, snapshot_headline, with_memory
from tb_trainprof.advice.ranking import diagnose
from tb_trainprof.advice.rule import Case
from tb_trainprof.advice.rules import RULES
from tb_trainprof.events.arrays import Mask
from tb_trainprof.memory.device import device_memories
from tb_trainprof.memory.failure import find_failure
from tb_trainprof.memory.summary import step_peaks, summarize_memory
from tb_trainprof.memory.tables import DROPPED_EVENTS
from tb_trainprof.model.critical_path import CriticalPath
from tb_trainprof.model.replay import replay_unchanged
from tb_trainprof.profile.kernels.classes import describe_work
from tb_trainprof.ranks.digest import summarize_collectives
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.step.times import mean_step, summarize_steps
from tb_trainprof.step.work import Work
from tb_trainprof.summary import Device, Memory, Notice, Recorded, TraceSummary
from tb_trainprof.trace.tables import DeviceInfo
from tb_trainprof.units import NS_PER_MS

# With fewer, NumPy's calls are too short to leave the GIL to another thread.
_MANY_KERNELS = 2000


def summarize(analysis: Analysis) -> TraceSummary:
    """A second thread computes ahead what the rules will ask for. If that fails, asking raises the error."""
    with ThreadPoolExecutor(max_workers=1) as thread:
        if len(analysis.work) >= _MANY_KERNELS and pl.thread_pool_size() > 1:
            thread.submit(analysis.cached, describe_work)
            thread.submit(analysis.cached, CriticalPath)
            thread.submit(analysis.cached, replay_unchanged)
        return _summarize(analysis)


def _summarize(analysis: Analysis) -> TraceSummary:
    trace, header, work = analysis.trace, analysis.trace.header, analysis.work
    memories = device_memories(analysis)
    mean = mean_step(analysis)
    memory = [summarize_memory(one) for one in memories]
    doubts = analysis.cached(find_doubts)
    case = Case(analysis, memories, doubtful_time(doubts))
    diagnosis = diagnose(case, RULES)
    times = snapshot_headline(memory) if header.snapshot else headline(analysis, doubts)
    failure = analysis.cached(find_failure)
    out_of_memory = failure.summary if failure else None
    return TraceSummary(
        bound=what_bounds(analysis),
        rank=analysis.facts.rank if header.rank is None else header.rank,
        world_size=header.world_size,
        host=header.host_name,
        headline=with_memory(times, out_of_memory, diagnosis.findings),
        recorded=Recorded(
            device=trace.work.height > 0,
            shapes=trace.host["dims"].count() > 0,
            memory=trace.memory.height > 0,
            stacks=trace.frames.height > 0 or trace.host["stack"].count() > 0,
            snapshot=header.snapshot,
        ),
        warnings=[
            *header.warnings,
            *(doubt.warning for doubt in doubts),
            *start_up_warning(analysis),
            *_missing_memory(analysis, memory),
            *diagnosis.warnings,
        ],
        steps=summarize_steps(analysis, step_peaks(memories[0]) if memories else None),
        mean=mean,
        device=_device(work, work.rows >= 0, analysis.device) if len(work) else None,
        devices=_devices(analysis),
        memory=memory,
        collectives=summarize_collectives(analysis, case.collectives),
        findings=diagnosis.findings,
        plan=diagnosis.plan,
        replay=None if header.snapshot else analysis.cached(replay_unchanged),
        out_of_memory=out_of_memory,
    )


def _missing_memory(analysis: Analysis, memory: list[Memory]) -> list[Notice]:
    if analysis.trace.header.wants_memory and analysis.trace.memory.is_empty():
        return [Notice("no_memory_events", f"Memory was not recorded: {DROPPED_EVENTS}.")]
    if len(analysis.work) and [one.device for one in memory] == ["cpu"]:
        message = "Only the CPU's memory was recorded. The GPU's needs torch's own caching allocator."
        return [Notice("no_device_memory", message)]
    return []


def _devices(analysis: Analysis) -> list[Device]:
    work = analysis.work
    return [
        _device(work, work.where(pl.col("device") == device_id), analysis.device_info(device_id), device_id)
        for device_id in analysis.device_counts[0].tolist()
    ]


def _device(work: Work, rows: Mask, info: DeviceInfo | None, index: int | None = None) -> Device:
    communicating, computing = work.spans(rows & work.is_collective), work.spans(rows & ~work.is_collective)
    return Device(
        index=index,
        name=info.name if info else None,
        busy_ms=work.spans(rows).total / NS_PER_MS,
        communication_ms=communicating.total / NS_PER_MS,
        exposed_communication_ms=(communicating - computing).total / NS_PER_MS,
    )
