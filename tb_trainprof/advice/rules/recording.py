"""Recordings that cannot answer the question."""

import numpy as np

from tb_trainprof.advice import thresholds
from tb_trainprof.advice.rule import Advice, Case, moment
from tb_trainprof.advice.rules import snippets
from tb_trainprof.advice.rules.iterations import iterations_in_steps
from tb_trainprof.events.intervals import Spans
from tb_trainprof.step.partial import COMPILES
from tb_trainprof.summary import Link
from tb_trainprof.trace.checks.common import LOST_REASON
from tb_trainprof.trace.checks.losses import LOST_CODE
from tb_trainprof.units import format_count


def many_batches(case: Case) -> Advice | None:
    analysis = case.analysis
    if analysis.steps.inferred or len(analysis.host.updates) < thresholds.MANY_BATCHES:
        return None
    batches = np.median(iterations_in_steps(analysis)[analysis.counted])
    if batches < thresholds.MANY_BATCHES:
        return None
    return Advice(
        title="One profiler step holds many batches",
        evidence=f"A step repeats forward, backward and `optimizer.step()` {batches:.0f} times, so every "
        f"figure here is for {batches:.0f} batches, and the trace is that much larger.",
        fix="Call the profiler's `step()` after each batch, not after each epoch.",
        code=snippets.STEP_PER_BATCH,
        link=Link("timeline"),
        at_least="medium",
    )


def too_few_steps(case: Case) -> Advice | None:
    analysis = case.analysis
    whole = analysis.partial_reasons.count(None)
    compiling = analysis.partial_reasons.count(COMPILES)
    if whole + max(compiling - 1, 0) >= thresholds.FEWEST_STEPS or not len(analysis.passes):
        return None
    return Advice(
        title="Too few steps to be sure",
        evidence=f"The trace has {format_count(whole, 'complete step')}, so one odd step can decide every "
        "figure.",
        fix="Record five steps, after a warm-up.",
        code=snippets.SCHEDULE.format(wait=1, warmup=1, active=5),
        link=Link("steps"),
    )


def gpu_not_recorded(case: Case) -> Advice | None:
    if not case.on_accelerator or len(case.analysis.work) or case.analysis.trace.header.snapshot:
        return None
    fix, code = _activity_fix(case.device_type)
    return Advice(
        title="The GPU was not recorded",
        evidence="The program uses a GPU, but the trace has none of its kernels. All times are the CPU's, "
        "and a call that waits for the GPU looks slow.",
        fix=fix,
        code=code,
        link=Link("overview"),
        at_least="medium",
    )


def _activity_fix(device_type: str) -> tuple[str, str | None]:
    if device_type == "mps":
        return (
            "torch.profiler cannot record MPS kernels. To see them, run the loop inside "
            "`torch.mps.profiler.profile()` and open it in Xcode's Instruments.",
            None,
        )
    if device_type not in ("cuda", "xpu"):
        return "Add your device's `ProfilerActivity` to `activities`, if torch has one for it.", None
    tracer = "CUPTI" if device_type == "cuda" else "Intel's PTI"
    return (
        f"Add the GPU to `activities`. If you did, {tracer} could not start or was set to read counters: "
        "look for its message in the job's output, and for another profiler that is attached.",
        snippets.ACTIVITIES.format(activity=device_type.upper()),
    )


def lost_kernels(case: Case) -> Advice | None:
    header = case.analysis.trace.header
    lost = np.array([(spot.start, spot.end) for spot in header.blind_spots if spot.reason == LOST_REASON])
    # A record that was set aside for its impossible times leaves such a spot too, with another warning.
    evidence = next((warning.message for warning in header.warnings if warning.code == LOST_CODE), None)
    if not (len(lost) and evidence):
        return None
    return Advice(
        title="Kernels are missing from the trace",
        evidence=evidence,
        fix="The profiler's buffers filled up, or it stopped before the GPU had finished. Record fewer steps "
        "at a time. If only graph replays lack their kernels, record once without CUDA graphs.",
        code=snippets.SCHEDULE.format(wait=1, warmup=1, active=3),
        link=moment(Spans.union(lost[:, 0], lost[:, 1])),
        at_least="medium",
    )
