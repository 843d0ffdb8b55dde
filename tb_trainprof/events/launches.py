"""Which runtime call launched each piece of device work, and what that tells about the calls."""

from functools import cached_property

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, Mask
from tb_trainprof.events.host import Host
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.trace import vendors

# Once the runtime is up, a call takes microseconds unless it waits for the device.
_SLOW_CALL_NS = 2_000_000
_IDLE_SHARE = 0.9


class Launches:
    """`of_work` has a host row, or NONE, for each piece of work. The masks follow the host's rows."""

    def __init__(self, work: pl.DataFrame, host: Host) -> None:
        self.work, self._host = Ranges(work), host
        self.of_work = _launches(work, host)

    def of(self, work_rows: Mask) -> Mask:
        return self._host.mask(self.of_work[work_rows])

    @cached_property
    def other_copies(self) -> Mask:
        """Copies within the device or back to the host, which bring no batch."""
        return self.of(self.work.named(vendors.COPY_FROM_DEVICE))

    @cached_property
    def mixed_graphs(self) -> Mask:
        """Replays of a graph that holds a backward pass, which autograd therefore never runs."""
        host = self._host
        replays = host.is_runtime & host.named(vendors.GRAPH_LAUNCH) & ~host.in_node
        if not replays.any():
            return replays
        replays &= ~host.inside(host.is_update) & ~host.inside(host.named("^CompiledFunction$"))
        updates_without_pass = host.is_update.any() and not host.is_node.any()
        return replays & (self.of(self.work.named(vendors.BACKWARD_KERNEL)) | updates_without_pass)

    @cached_property
    def start_up(self) -> Mask:
        """Slow calls in which the runtime starts, loads kernels or gets memory while the device is idle."""
        host, work = self._host, self.work
        length = host.end - host.start
        slow = host.is_runtime & (length > _SLOW_CALL_NS)
        calls = slow & host.named(vendors.SET_UP_CALL)
        could_wait = host.named(vendors.LAUNCH) | host.named(vendors.ALLOCATION_CALL)
        rows = np.flatnonzero(slow & could_wait & ~host.named(vendors.COPY_OR_GRAPH_CALL))
        if len(rows) and len(work):
            busy = work.spans(work.rows).time_within(host.start[rows], host.end[rows])
            calls[rows[busy < (1 - _IDLE_SHARE) * length[rows]]] = True
        return calls


def _launches(work: pl.DataFrame, host: Host) -> Ints:
    """By correlation id. Where ids repeat, as on MTIA, the call nearest in time."""
    if work.is_empty():
        return np.zeros(0, np.int64)
    calls = host.table.select("correlation", "start", launch=host.rows).drop_nulls().sort("start", "launch")
    pieces = work.select("correlation", "start").with_row_index().drop_nulls().sort("start", "index")
    pairs = pieces.join_asof(calls, on="start", by="correlation", strategy="nearest", check_sortedness=False)
    launch = np.full(work.height, NONE)
    launch[pairs["index"].to_numpy()] = pairs["launch"].fill_null(NONE).to_numpy()
    return launch
