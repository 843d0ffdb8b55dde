"""One rank's events as tables. Times are integer nanoseconds from the trace's start."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl
from msgspec import Struct

from tb_trainprof.summary import Notice
from tb_trainprof.trace.patterns import Texts

TABLES = ("host", "frames", "work", "memory", "extras", "segments")
# What a snapshot knows of each allocation. In a profiler trace these are null, and the analysis finds them.
ORIGIN_COLUMNS = ("source", "operator", "role")
# The `correlation` of work that was launched at a time which the trace does not tell.
NO_LAUNCH = 0
SEGMENT_COLUMNS = {
    "device": pl.String,
    **dict.fromkeys(["address", "size", "allocated", "largest_free", "blocks", "stream"], pl.Int64),
    "pool": pl.String,
}


class DeviceInfo(Struct, kw_only=True):
    id: int
    name: str | None = None
    capacity_bytes: int | None = None
    compute_major: int | None = None
    compute_minor: int | None = None


class BlindSpot(Struct):
    """Host time that the trace does not record truly. A step that overlaps one is partial."""

    start: int
    end: int
    reason: str  # as a step's `partial_reason`: "its GPU records were lost"


class Header(Struct, kw_only=True):
    origin_ns: int  # the `ts` of the file at which the tables' time is 0
    base_time_ns: int | None = None  # the Unix time at which `ts` is 0, where the file says
    rank: int | None = None
    world_size: int | None = None
    backend: str | None = None
    groups: dict[str, int] = {}  # the sizes of the process groups, by name
    members: dict[str, list[int]] = {}  # their global ranks, where the file lists them all
    host_name: str | None = None
    devices: list[DeviceInfo] = []  # the machine's, not only those in use
    tracks: list[str] = []  # the names of threads and streams; the `track` columns index this
    processes: list[str] = []  # the pid of each track
    threads: list[str] = []  # and its tid
    cut_off: bool = False  # the file ends among its events
    snapshot: bool = False  # a CUDA memory snapshot: it has only `memory` and `segments`
    snapshot_steps: int = 0  # the forward passes in its history
    pinned_bytes: int | None = None  # reserved on the host, where a snapshot says
    wants_memory: bool = False  # profile_memory was set
    blind_spots: list[BlindSpot] = []
    warnings: list[Notice] = []


@dataclass(frozen=True)
class Trace:
    """Range tables all have `track`, `start`, `end` and `name`, and are sorted by track, then start,
    outer range first. Other columns are null where an event lacks that argument.

    Collectives, in `host` and `work`, have their group's `members` as a JSON list of global ranks, and a
    send or receive has its `peer`. A `cuda_sync` range in `extras` has the `correlation` of the call that
    waits, its `device` and `stream`, and for an event the stream on which that was recorded
    (`wait_on_stream`) and the correlation of that cudaEventRecord (`event_correlation`).
    """

    header: Header
    host: pl.DataFrame  # operators, labels and runtime calls, told apart by `kind`
    frames: pl.DataFrame  # Python calls, from with_stack=True
    work: pl.DataFrame  # kernels, copies and memsets, told apart by `kind`, with `device` and `stream`
    memory: pl.DataFrame  # allocations and frees, by time
    extras: pl.DataFrame  # ranges of any other `category`
    # What the allocator held when a snapshot was taken; `blocks` counts those in use.
    segments: pl.DataFrame = field(default_factory=pl.DataFrame(schema=SEGMENT_COLUMNS).clone)

    @cached_property
    def calls(self) -> pl.DataFrame:
        """The runtime calls, with their `row` in the host's table."""
        columns = self.host[["kind", "track", "start", "end", "name", "correlation"]]
        return columns.with_row_index("row").filter(self.host["kind"] == "runtime")

    @cached_property
    def call_names(self) -> Texts:
        return Texts(self.calls["name"])

    @cached_property
    def work_names(self) -> Texts:
        return Texts(self.work["name"])
