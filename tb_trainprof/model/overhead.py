"""What the profiler adds to the host's time."""

import numpy as np

from tb_trainprof.events.arrays import Ints, among
from tb_trainprof.step.analysis import Analysis

# For one event, measured with a model of tiny layers on one x86 core.
_OPERATOR_NS = 500
_SHAPES_NS = 1_300
_MEMORY_EVENT_NS = 300
_FRAME_NS = 1_000


def recording_cost(analysis: Analysis, edges: Ints) -> Ints:
    """Between each two of these times."""
    host, frames, trace = analysis.host, analysis.frames, analysis.trace
    operator_ns = _OPERATOR_NS + _SHAPES_NS * bool(trace.host["dims"].count())
    threads = host.track[host.on_training_threads]
    events = (
        (host.start[host.is_operator & host.on_training_threads], operator_ns),
        (frames.start[among(frames.track, threads)], _FRAME_NS),
        (trace.memory["time"].to_numpy(), _MEMORY_EVENT_NS),
    )
    costs = [np.diff(np.searchsorted(np.sort(times, kind="stable"), edges)) * ns for times, ns in events]
    return np.asarray(np.sum(costs, axis=0))
