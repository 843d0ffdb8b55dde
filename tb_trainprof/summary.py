"""The summary of a trace: the one object between analysis and every display.

Times are milliseconds. None means "not recorded", never 0. Importing this module is cheap.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

SUMMARY_FORMAT = 1
# Raise this when the same tables would give other numbers or advice: stored summaries are then rebuilt.
ANALYSIS_VERSION = 6

PHASES = ("data", "forward", "backward", "optimizer", "communication", "evaluation", "other")


class Bound(NamedTuple):
    verdict: str
    part: str


# What a part of the critical path can be.
BOUNDS = {
    "gpu": Bound("GPU-bound", "kernels"),
    "launch": Bound("launch-bound", "launching kernels"),
    "cpu": Bound("CPU-bound", "the model's operators"),
    "data": Bound("data-bound", "loading data"),
    "communication": Bound("communication-bound", "collectives"),
    "other": Bound("bound by the loop's own code", "code other than the model's operators"),
}

# With one of these warnings, a summary without findings is no all-clear.
DOUBTS = (
    *("no_whole_step", "no_operators", "device_not_recorded"),
    *("graphed_phases", "guessed_phases", "no_operator_time", "unlabelled_time"),
    *("cut_off", "damaged_gzip", "lost_events", "bad_times", "lost_device_records", "unlinked_kernels"),
    *("rule_failed", "not_typical"),
)

Severity = Literal["high", "medium", "low"]


class Notice(Struct, frozen=True):
    """A warning about how far the numbers can be trusted."""

    code: str
    message: str


class Recorded(Struct, kw_only=True):
    """What the trace holds, judged by its events."""

    device: bool
    shapes: bool
    memory: bool
    stacks: bool
    snapshot: bool = False  # a CUDA memory snapshot: it has memory, and no steps


class Step(Struct, kw_only=True):
    step: int
    inferred: bool
    partial: bool
    partial_reason: str | None
    start_ms: float  # of the window, from the trace's start
    total_ms: float
    phases_ms: dict[str, float]  # sums to total_ms
    host_ms: dict[str, float]  # sums to the marker's length; has no "communication"
    device_ms: dict[str, float] | None
    recompute_ms: float  # host time inside backward that repeats checkpointed forward work
    no_grad_ms: float | None  # host time inside forward before the first operator with gradients
    peak_bytes: int | None  # on the first device under `memory`
    samples: int | None = None  # as given to TrainingProfiler.step
    tokens: int | None = None
    sections_ms: dict[str, float] = {}  # by the user's outermost labels; they lie across the phases

    def per_second(self, count: int | None) -> float | None:
        """The throughput of its `samples` or `tokens`. A partial step's time does not cover them."""
        return None if count is None or self.partial or not self.total_ms else 1000 * count / self.total_ms


class Part(Struct):
    name: str
    ms: float


class MeanStep(Struct, kw_only=True):
    """The plain mean of the whole steps; of the partial ones if there is no other."""

    steps: int
    total_ms: float
    phases_ms: dict[str, float]
    device_ms: dict[str, float] | None
    other: list[Part]  # what phases_ms["other"] consists of, largest first
    sections_ms: dict[str, float] = {}  # largest first
    recompute_ms: float | None = None
    no_grad_ms: float | None = None
    no_operator_ms: float | None = None  # inside forward, in gaps of over 2 ms for which the step waits


class Device(Struct, kw_only=True):
    """Unions over the whole trace."""

    index: int | None = None  # as in cuda:1; None for all devices together
    name: str | None
    busy_ms: float
    communication_ms: float
    exposed_communication_ms: float


class Hotspot(Struct, kw_only=True):
    operator: str | None
    module: str | None
    role: str
    bytes: int
    count: int | None  # of blocks; None for what is older than the trace
    shape: str | None = None  # where all of the blocks have the same


class Curve(Struct):
    """Allocated memory, thinned so that peaks survive. A value holds until the next."""

    time_ms: list[float]
    allocated_bytes: list[int]


class Memory(Struct, kw_only=True):
    device: str
    peak_bytes: int
    peak_time_ms: float
    peak_step: int | None
    peak_phase: str
    reserved_bytes: int | None
    capacity_bytes: int | None
    activations_bytes: int | None
    at_peak_bytes: dict[str, int]  # by role; sums to peak_bytes
    hotspots: list[Hotspot]  # the largest holders at the peak
    curve: Curve
    notes: list[str]  # what this trace cannot tell, and why
    pinned_host_bytes: int | None = None
    level_bytes: int | None = (
        None  # the lowest in the last whole step; None on the CPU, where it is not known
    )
    kept_bytes: int | None = None  # what whole steps added for good, after the first


OutOfMemoryCause = Literal["large_request", "other_process", "fragmentation", "leak", "too_large"]


class OutOfMemory(Struct, kw_only=True):
    """The last request that failed."""

    device: str
    cause: OutOfMemoryCause
    requested_bytes: int
    missing_bytes: int | None
    operator: str | None
    shape: str | None
    module: str | None
    source: str | None
    step: int | None
    time_ms: float
    is_fatal: bool  # False if training went on
    by_role: dict[str, int]  # what was alive
    by_module: dict[str, int]  # the largest; in a snapshot, by source line


class RankGraph(Struct):
    """For the replay across ranks. `ranks/rank_graph.py` says what the bytes hold."""

    version: int
    points: bytes
    calls: bytes


class Collectives(Struct, kw_only=True):
    """One rank's collectives in the order of their calls, as columns: a run reads a thousand of these."""

    step: list[int | None] = []  # the number of the step that called it
    phase: list[str] = []  # of the call
    kind: list[str] = []  # all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, send, ...
    group: list[str | None] = []  # the process group's name, the same on each of its ranks
    group_size: list[int | None] = []
    bytes: list[int | None] = []  # of the whole buffer, as nccl-tests counts it
    start_ms: list[float] = []  # when it began to run, from the trace's start
    total_ms: list[float] = []  # includes waiting for peers
    # Its share of the step's "communication" phase. That includes the time for which an idle device
    # waits for it to start, so it can exceed total_ms.
    exposed_ms: list[float] = []
    source: list[str | None] = []  # DDP, FSDP or FSDP2; None if other code called it
    # 1. In summaries of the first release, an entry can stand for all calls that are alike in a step:
    # `bytes`, `total_ms` and `exposed_ms` are then their sums, and `start_ms` is the first one's.
    count: list[int] = []
    peer: list[int | None] = []  # the global rank at the other end of a send or a receive
    received_bytes: list[int | None] = []  # by this rank, in an all-to-all
    members: dict[str, list[int]] = {}  # the global ranks of each group that is smaller than the world
    last_step: int | None = None  # with thousands of calls, those of later steps are left out
    graph: RankGraph | None = None


class Link(Struct):
    """A place on the page."""

    view: str
    step: int | None = None
    phase: str | None = None
    params: dict[str, str] = {}


class Tryable(Struct):
    """A fix as `trainprof try` applies it."""

    name: str
    options: dict[str, int] = {}
    saving_ms: float | None = None  # alone, without the fixes before it in the plan


class Finding(Struct, kw_only=True):
    rule: str
    severity: Severity
    title: str
    evidence: str
    fix: str
    code: str | None = None  # the lines to change
    link: Link  # to the evidence
    saving_ms: float | None = None  # per step
    saving_range_ms: tuple[float, float] | None = None
    saving_bytes: int | None = None
    cost_ms: float | None = None  # what the fix adds to a step
    caveat: str | None = None
    assumption: str | None = None  # what the saving takes for granted, with its source
    rank: int | None = None  # the one that a finding across ranks names
    change: Tryable | None = None


class PlanStep(Struct):
    rule: str  # of a finding
    step_ms: float  # once it and all before it are fixed
    bound: str  # a key of BOUNDS


class Replayed(Struct):
    """A steady step, and its replay with nothing changed. Their difference is the model's own error."""

    recorded_ms: float
    replayed_ms: float

    @property
    def error(self) -> float:
        return abs(self.replayed_ms / self.recorded_ms - 1) if self.recorded_ms else 0


class WhatIf(Struct, kw_only=True):
    recorded_ms: float
    replayed_ms: float
    predicted_ms: float
    bound: str  # the largest part of `bounds_ms`
    bounds_ms: dict[str, float]  # the predicted step's critical path, by the keys of BOUNDS
    replayed_bounds_ms: dict[str, float]
    warnings: list[Notice]


class TraceSummary(Struct, kw_only=True):
    # The store fills in these three.
    path: str = ""
    run: str = ""
    worker: str = ""
    rank: int | None
    world_size: int | None
    host: str | None
    headline: str  # "A step takes 178 ms; 34% of it waits for data."
    bound: str  # a sentence on what limits the step
    recorded: Recorded
    warnings: list[Notice]
    steps: list[Step]
    mean: MeanStep
    device: Device | None  # all of them together
    devices: list[Device] = []  # each one that ran something
    memory: list[Memory]  # accelerators first
    collectives: Collectives | None = None  # None if it has none
    findings: list[Finding]  # largest saving first
    plan: list[PlanStep] = []  # the findings that save time, in the order in which to fix them
    replay: Replayed | None = None
    out_of_memory: OutOfMemory | None = None
