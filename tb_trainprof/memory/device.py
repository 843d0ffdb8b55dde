"""The memory of each device in a trace."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import Ints, Mask, among, gather
from tb_trainprof.memory.blocks import NEVER, pair_blocks
from tb_trainprof.memory.growth import find_growth, growth_in_snapshot
from tb_trainprof.memory.older import ROLE_OF_PART, measured_parts, within
from tb_trainprof.memory.origin import operators, shapes
from tb_trainprof.memory.roles import ROLES, block_roles
from tb_trainprof.memory.shortage import read_error
from tb_trainprof.step.analysis import Analysis
from tb_trainprof.trace import vendors
from tb_trainprof.units import NS_PER_MS


class DeviceMemory:
    def __init__(self, analysis: Analysis, name: str, events: pl.DataFrame) -> None:
        self.analysis = analysis
        self.name = name
        self.events = events
        self.sizes = analysis.facts.tensors.get(name)
        blocks = pair_blocks(events, on_cpu=name == "cpu")
        self.failures = analysis.trace.memory.filter("failed", device=name)
        self.failed_at = fatal_time(analysis, self.failures)
        self.roles = block_roles(analysis, blocks, self.failed_at)
        if "role" in events.columns and events["role"].count():
            told = events["role"].cast(pl.String).cast(pl.Enum(ROLES)).to_physical().gather(blocks.born)
            self.roles = np.where(told.is_null(), self.roles, told.fill_null(0))
        parts = measured_parts(analysis, blocks, self.roles, self.sizes) if self.sizes else {}
        own = blocks.curve(slice(None))
        if parts and name == "cpu":  # its allocator tells nothing of what is older
            blocks = replace(blocks, allocated=own + sum(parts.values()))
        self.blocks = blocks
        self.older = within(parts, blocks.allocated - own)  # by part, after each event
        if analysis.trace.header.snapshot:
            self.growth = growth_in_snapshot(analysis, blocks, self.has_role("leaked"))
        else:
            self.growth = find_growth(analysis, blocks, on_cpu=name == "cpu")
            self.roles[self._leaked()] = ROLES.index("leaked")

    def has_role(self, *roles: str) -> Mask:
        return among(self.roles, [ROLES.index(role) for role in roles])

    @property
    def growth_bytes(self) -> int:
        """Per step."""
        return self.growth.rate.per_step_bytes if self.growth else 0

    @cached_property
    def replays_graphs(self) -> bool:
        """A CUDA graph's memory is reserved in its own pool, and a replay never shows as allocated."""
        host = self.analysis.host
        return self.name != "cpu" and bool((host.is_runtime & host.named(vendors.GRAPH_LAUNCH)).any())

    @cached_property
    def peak_event(self) -> int:
        return int(self.blocks.allocated.argmax())

    @property
    def peak_bytes(self) -> int:
        return int(self.blocks.allocated[self.peak_event])

    @property
    def capacity_bytes(self) -> int | None:
        device = None if self.name == "cpu" else self.analysis.device_info(int(self.name.partition(":")[2]))
        stated = read_error(self.analysis.facts.error or "")
        if not device and stated and stated.device == self.name:
            return stated.capacity
        return device.capacity_bytes if device else None

    def role_curves(self) -> Ints:
        """Bytes by [role, event], in the order of ROLES. They sum to the curve."""
        curves = np.stack([self.blocks.curve(self.roles == role) for role in range(len(ROLES))])
        for part, curve in self.older.items():
            curves[ROLES.index(ROLE_OF_PART[part])] += curve
        return curves

    def by_role(self, event: int) -> dict[str, int]:
        """The bytes in each role after an event. They sum to the curve."""
        alive = self.blocks.alive_after(event)
        sizes = {role: int(self.blocks.size[alive & (self.roles == n)].sum()) for n, role in enumerate(ROLES)}
        for part, curve in self.older.items():
            sizes[ROLE_OF_PART[part]] += int(curve[event])
        return {role: size for role, size in sizes.items() if size or role != "leaked"}

    def describe(self, rows: Ints) -> pl.DataFrame:
        """What these blocks are and who allocated them. One that outlives the trace has no lifetime."""
        analysis, blocks = self.analysis, self.blocks
        tracks, born, freed = blocks.track[rows], blocks.born_time[rows], blocks.freed_time[rows]
        at = analysis.host.at(tracks, born)
        return pl.DataFrame(
            {
                "role": gather(pl.Series(ROLES), self.roles[rows]),
                "bytes": blocks.size[rows],
                "operator": self._told("operator", rows, operators(analysis.host, at)),
                "module": analysis.modules.name_at(tracks, born),
                "source": self._told("source", rows, analysis.frames.source_at(tracks, born)),
                "shape": shapes(analysis.host, at, blocks.size[rows]),
                "born_ms": born / NS_PER_MS,
                "lifetime_ms": pl.Series((freed - born) / NS_PER_MS).set(pl.Series(freed == NEVER), None),
            }
        )

    def holders(self, event: int) -> pl.DataFrame:
        """All that is alive after an event; it sums to the curve. What is older has no `born_ms`."""
        older = [
            (ROLE_OF_PART[part], int(curve[event]), _older_name(part))
            for part, curve in self.older.items()
            if curve[event]
        ]
        schema = {"role": pl.String, "bytes": pl.Int64, "operator": pl.String}
        alive = self.describe(np.flatnonzero(self.blocks.alive_after(event)))
        return pl.concat([alive, pl.DataFrame(older, schema, orient="row")], how="diagonal")

    @cached_property
    def activations_event(self) -> int | None:
        """The start of the backward pass that has the most activations."""
        starts = np.searchsorted(self.blocks.time, self.analysis.passes.start) - 1
        starts = starts[starts >= 0]
        if not len(starts):
            return None
        return int(starts[self.blocks.curve(self.roles == ROLES.index("activations"))[starts].argmax()])

    @property
    def activations_bytes(self) -> int | None:
        event = self.activations_event
        return None if event is None else self.by_role(event)["activations"]

    def _leaked(self) -> Mask:
        """The survivors, and their like from the first and the last step."""
        blocks, host = self.blocks, self.analysis.host
        leaked = np.zeros(len(blocks.size), bool)
        if self.growth_bytes and self.growth:
            last = np.searchsorted(blocks.time, min(self.failed_at, self.analysis.counted_time.end[-1])) - 1
            rows = np.flatnonzero((blocks.freed > last) & self.has_role("other", "inputs"))
            rows = np.union1d(rows, self.growth.survivors)
            made_by = operators(host, host.at(blocks.track[rows], blocks.born_time[rows]))
            kinds = pl.DataFrame({"by": made_by, "size": blocks.size[rows]}).hash_rows().to_numpy()
            leaked[rows] = np.isin(kinds, kinds[np.isin(rows, self.growth.survivors)])
        return leaked

    def _told(self, column: str, rows: Ints, derived: pl.Series) -> pl.Series:
        """A snapshot's events say it themselves."""
        derived = derived.cast(pl.String)
        if column not in self.events.columns:
            return derived
        return self.events[column].gather(self.blocks.born[rows]).cast(pl.String).fill_null(derived)


def fatal_time(analysis: Analysis, failures: pl.DataFrame) -> int:
    """That of the last failure, or NEVER if there is none or training went on after it."""
    if failures.is_empty():
        return NEVER
    time = int(failures["time"][-1])
    later = analysis.trace.memory.filter(pl.col("time") > time, role="gradients").height
    went_on = later or (np.append(analysis.passes.start, analysis.host.updates.start) > time).any()
    return NEVER if went_on else time


def _older_name(part: str) -> str:
    return "(allocated before recording)" if part == "unexplained" else f"({part.replace('_', ' ')})"


def device_memories(analysis: Analysis) -> list[DeviceMemory]:
    """Accelerators first."""
    return list(analysis.cached(_device_memories))


def _device_memories(analysis: Analysis) -> list[DeviceMemory]:
    events = analysis.trace.memory.filter(~pl.col("failed"))
    names = sorted(events["device"].unique(), key=lambda name: (name == "cpu", name))
    return [DeviceMemory(analysis, name, events.filter(device=name)) for name in names]
