"""What a step of a whole run would take after some changes."""

from collections.abc import Iterator

import numpy as np

from tb_trainprof.advice.ranks.notes import run_warnings
from tb_trainprof.advice.what_if import rough_replay
from tb_trainprof.errors import TrainprofError
from tb_trainprof.events.arrays import Floats, among
from tb_trainprof.events.phase import Phase
from tb_trainprof.model.factors import Factors
from tb_trainprof.ranks import edits
from tb_trainprof.ranks.replay import RunReplay
from tb_trainprof.ranks.run import Run
from tb_trainprof.summary import BOUNDS, PHASES, WhatIf

_MODEL_PHASES = (Phase.FORWARD, Phase.BACKWARD, Phase.OPTIMIZER, Phase.EVALUATION)


def run_what_if(run: Run, factors: Factors) -> WhatIf:
    if factors.needs_events:
        raise TrainprofError(
            "balanced and like-peers change a whole run, and cannot be combined with kernel, operator, "
            "module, host or without-syncs, which change one rank's trace"
        )
    if not (replay := run.replay):
        reasons = " ".join(warning.message for warning in run_warnings(run))
        raise TrainprofError(
            f"this needs a folder with the traces of several ranks whose collectives match. {reasons}".strip()
        )
    ms, communication = replay.ms, factors.communication
    if factors.like_peers:
        ms = edits.like_peers(replay, ms, list(_rows_with_peers(run, replay, factors.like_peers)))
    if factors.balanced:
        ms = edits.balanced(replay, ms)
    for name, factor in factors.phase:
        if name == "communication":
            communication *= factor
        else:
            ms = ms * np.where(replay.points["phase"].to_numpy() == PHASES.index(name), factor, 1)
    bounds = _bounds_ms(run, replay, ms, communication)
    return WhatIf(
        recorded_ms=replay.recorded_ms,
        replayed_ms=replay.check.replayed_ms,
        predicted_ms=sum(bounds.values()),
        bound=max(bounds, key=bounds.__getitem__),
        bounds_ms=bounds,
        replayed_bounds_ms=_bounds_ms(run, replay, replay.ms, 1),
        warnings=[*run_warnings(run), *rough_replay(replay.check.error)],
    )


def _rows_with_peers(run: Run, replay: RunReplay, ranks: tuple[int, ...]) -> Iterator[int]:
    replayed = {run.launch.members[row].rank: row for row in replay.rows.tolist()}
    others = {run.pipelines.stage[row] for rank, row in replayed.items() if rank not in ranks}
    for rank in ranks:
        if rank not in replayed:
            raise TrainprofError(f"rank {rank} is not among the {len(replayed):,} ranks that can be replayed")
        if run.pipelines.stage[replayed[rank]] not in others - {-1}:
            hint = "; to even out the stages of a pipeline, use balanced" * run.pipelines.is_pipeline
            raise TrainprofError(f"no other recorded rank does the same job as rank {rank}{hint}")
        yield replayed[rank]


def _bounds_ms(run: Run, replay: RunReplay, ms: Floats, communication: float) -> dict[str, float]:
    path = replay.critical_path(ms, communication)
    own, phase = ms[path.points], replay.points["phase"].to_numpy()[path.points]
    starved = replay.points["starved_ms"].to_numpy()[path.points] / np.maximum(replay.ms[path.points], 1e-9)
    in_model = own * among(phase, _MODEL_PHASES)
    bounds = dict.fromkeys(BOUNDS, 0.0) | {
        "cpu" if run.on_cpu else "gpu": (in_model * (1 - starved)).sum(),
        "launch": (in_model * starved).sum(),
        "data": own[phase == Phase.DATA].sum(),
        "other": own[phase == Phase.OTHER].sum(),
        "communication": own[phase == Phase.COMMUNICATION].sum()
        + communication * replay.calls["ms"].to_numpy()[path.calls].sum(),
    }
    # The paths of single steps overlap a little where they pass from one rank to another.
    scale = path.step_ms / (sum(bounds.values()) or 1)
    return {name: max(float(total * scale), 0) for name, total in bounds.items()}
