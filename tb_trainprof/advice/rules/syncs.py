"""Which blocking calls belong to the copy of a batch, and which are syncs of their own."""

import numpy as np

from tb_trainprof.advice.rule import Case
from tb_trainprof.events.arrays import Mask, among, take
from tb_trainprof.events.phase import Phase
from tb_trainprof.profile.kernels.classes import describe_work
from tb_trainprof.step.work import blocking_calls


def pageable_copies(case: Case) -> Mask:
    """Rows of device work: the training thread's copies from pageable memory to the GPU."""
    analysis, work = case.analysis, case.analysis.work
    if not work.is_copy.any():
        return work.is_copy
    described = analysis.cached(describe_work)
    uploads = described["direction"].eq_missing("host to device")
    rows = (uploads & described["host_memory"].eq_missing("pageable")).to_numpy()
    on_main = take(analysis.host.on_main, work.launch, False)
    return np.asarray(rows & analysis.in_counted_step(work.step) & on_main)


def syncs_of_batch_copies(case: Case) -> Mask:
    """Rows of the host: the pageable copy itself, and the sync that follows it in the same operator."""
    host, work = case.analysis.host, case.analysis.work
    calls = work.launch[pageable_copies(case) & (work.phase == Phase.DATA)]
    operators = host.top_operator[calls]
    copying = host.mask(calls) | among(host.top_operator, operators[operators >= 0])
    return copying & host.is_runtime


def other_syncs(case: Case) -> Mask:
    """Rows of the host, in the steps that count."""
    analysis = case.analysis
    return blocking_calls(analysis.host, analysis.work) & case.counted_rows & ~syncs_of_batch_copies(case)
