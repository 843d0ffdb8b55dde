"""What kind of limit each part of a critical path is."""

import numpy as np

from tb_trainprof.events.arrays import Floats, Ints, among
from tb_trainprof.events.phase import Phase
from tb_trainprof.model.graph import Graph
from tb_trainprof.summary import BOUNDS

GPU, LAUNCH, CPU, DATA, COMMUNICATION, OTHER = range(len(BOUNDS))  # in their order
_MODEL_PHASES = (Phase.FORWARD, Phase.BACKWARD, Phase.OPTIMIZER, Phase.EVALUATION)


def bounds_of_nodes(graph: Graph) -> Ints:
    analysis, start = graph.analysis, graph.host_start
    phase = analysis.host_phases.at(start)
    in_model = among(phase, _MODEL_PHASES) & ~analysis.thread.without_operators.contains(start)
    host = np.select(
        [
            (phase == Phase.DATA) | analysis.host.data_waits.contains(start),
            analysis.gloo_waits.contains(start),
            in_model,
        ],
        [DATA, COMMUNICATION, LAUNCH if len(analysis.work) else CPU],
        OTHER,
    )
    owner = graph.dependencies.tasks.owner[graph.task]
    tasks = np.select([owner == Phase.DATA, owner == Phase.COMMUNICATION], [DATA, COMMUNICATION], GPU)
    return np.concatenate([host, tasks, np.full(len(graph.batch), DATA)])


def bound_shares(bounds: Ints, lengths: Floats, running: Floats) -> dict[str, float]:
    """The time that a kernel takes to start is the launch's, not the GPU's."""
    starting = np.maximum(lengths - running, 0) * (bounds == GPU)
    totals = np.bincount(bounds, lengths - starting, len(BOUNDS)).astype(float)
    totals[LAUNCH] += starting.sum()
    return dict(zip(BOUNDS, totals.tolist(), strict=True))
