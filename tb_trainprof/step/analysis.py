"""One trace's analysis. Each part is computed when it is first asked for."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from tb_trainprof.events.arrays import Ints, Mask
from tb_trainprof.events.frames import Frames
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import Piecewise, Spans
from tb_trainprof.events.launches import Launches
from tb_trainprof.events.modules import Modules, module_calls
from tb_trainprof.events.phase import Phase
from tb_trainprof.facts import Facts
from tb_trainprof.step.attribution import Attribution, find_attribution
from tb_trainprof.step.backward import backward_passes, recomputation
from tb_trainprof.step.boundaries import Steps, find_steps
from tb_trainprof.step.calls import Calls
from tb_trainprof.step.forward import ModelWork
from tb_trainprof.step.gloo import Gloo, find_gloo, gloo_waits
from tb_trainprof.step.host_phases import host_phases
from tb_trainprof.step.partial import partial_reasons
from tb_trainprof.step.thread import TrainingThread
from tb_trainprof.step.updates import unmarked_updates
from tb_trainprof.step.work import Work, step_windows
from tb_trainprof.trace import names, vendors
from tb_trainprof.trace.tables import DeviceInfo, Trace
from tb_trainprof.units import NS_PER_MS

Part = TypeVar("Part")


class Analysis:
    def __init__(self, trace: Trace, facts: Facts | None = None) -> None:
        self.trace = trace
        self.facts = facts or Facts()
        self._parts: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def cached(self, compute: Callable[["Analysis"], Part]) -> Part:
        """Keeps a part that is built on top of this class, and so cannot be one of its properties."""
        with self._locks.setdefault(compute, threading.Lock()):  # Another thread may be at it.
            if compute not in self._parts:
                self._parts[compute] = compute(self)
        return cast(Part, self._parts[compute])

    @cached_property
    def host(self) -> Host:
        return Host(self.trace.host)

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.trace.frames)

    @cached_property
    def modules(self) -> Modules:
        return Modules(self.host, self.frames)

    @cached_property
    def end(self) -> int:
        trace = self.trace
        ends = [table["end"] for table in (trace.host, trace.frames, trace.work, trace.extras)]
        return max(int(times.to_numpy().max(initial=1)) for times in [*ends, trace.memory["time"]])

    @cached_property
    def passes(self) -> Spans:
        return backward_passes(self.host, self.frames)

    @cached_property
    def recomputation(self) -> Spans:
        return recomputation(self.host)

    @cached_property
    def launches(self) -> Launches:
        return Launches(self.trace.work, self.host)

    @cached_property
    def thread(self) -> TrainingThread:
        calls = module_calls(self.host, self.frames)
        return TrainingThread(self.host, calls, self.passes, self.launches.other_copies)

    @cached_property
    def unmarked_updates(self) -> Spans:
        return unmarked_updates(self.host, self.thread, self.passes)

    @cached_property
    def steps(self) -> Steps:
        return find_steps(self.host, self.passes, self.unmarked_updates)

    @cached_property
    def model_work(self) -> ModelWork:
        return ModelWork(self.host, self.thread, self.passes, self.steps.spans, self.unmarked_updates)

    @cached_property
    def host_phases(self) -> Piecewise:
        host, launches, claims = self.host, self.launches, self.model_work.claims
        start_up = host.spans(launches.start_up & host.inside(host.named(names.COPY)))
        no_phase = start_up | host.spans(launches.mixed_graphs)
        return host_phases(host, self.passes, claims, self.unmarked_updates - self.thread.gaps, no_phase)

    @cached_property
    def work(self) -> Work:
        return Work(self.launches, self.host, self.host_phases, self.steps)

    @cached_property
    def calls(self) -> Calls:
        return Calls(self.host, self.work, self.host_phases, self.steps)

    @cached_property
    def windows(self) -> Spans:
        """One for each step."""
        return step_windows(self.steps, self.work)

    @cached_property
    def gloo(self) -> Gloo:
        return find_gloo(self.host, self.frames)

    @cached_property
    def gloo_waits(self) -> Spans:
        return gloo_waits(self.host, self.gloo, self.host_phases)

    @cached_property
    def attribution(self) -> Attribution:
        return find_attribution(self.host_phases, self.gloo_waits, self.work, self.windows | self.steps.spans)

    @cached_property
    def partial_reasons(self) -> list[str | None]:
        start_up = self.host.spans(self.launches.start_up)
        return partial_reasons(
            self.host, self.steps, self.passes, self.work, self.windows, start_up, self.trace.header
        )

    @cached_property
    def has_whole_step(self) -> bool:
        return None in self.partial_reasons

    @cached_property
    def counted(self) -> Mask:
        """The steps that means and advice are about: the whole ones. Without any, the nearest to that."""
        whole = np.array([reason is None for reason in self.partial_reasons])
        trains = self.steps.spans.count_within(self.passes.start) > 0
        return next(mask for mask in (whole, trains, whole | True) if mask.any())

    @cached_property
    def no_grad(self) -> Spans | None:
        """Host time in forward. None if the trace does not tell which operators have gradients."""
        return self.model_work.no_grad(self.host_phases.where(Phase.FORWARD))

    @cached_property
    def python_in_forward(self) -> Spans:
        """Where forward owns the step but runs no operator for long."""
        waits = self.attribution.phases.where(Phase.FORWARD) & self.attribution.starved
        return waits & self.thread.without_operators

    @cached_property
    def graph_replays(self) -> Spans:
        """What graphs that hold several phases own."""
        return self.owned_by(self.host.spans(self.launches.mixed_graphs))

    def owned_by(self, host_time: Spans) -> Spans:
        """The part of the steps that this host time owns, by the same rule as the phases."""
        pieces, _ = self.attribution.owned_by(host_time, self.windows)
        return Spans.union(pieces.start, pieces.end, bridge=0)

    @cached_property
    def uses_accelerator(self) -> bool:
        """True also where its kernels were not recorded."""
        host = self.host
        launches = (host.is_runtime & host.named(vendors.LAUNCH)).any()
        allocates = (self.trace.memory["device"] != "cpu").any()
        exchanges = host.named(vendors.DEVICE_COLLECTIVE_LABEL).any()
        return bool(len(self.work) or launches or allocates or exchanges or host.has_autograd_thread)

    @cached_property
    def evaluating(self) -> Spans:
        return self.attribution.phases.where(Phase.EVALUATION)

    @cached_property
    def counted_time(self) -> Spans:
        return self.windows[self.counted]

    @cached_property
    def training_time(self) -> Spans:
        """The windows of the counted steps, without evaluation."""
        training = self.counted_time - self.evaluating
        return training if training.total else self.counted_time

    def per_step_ms(self, spans: Spans) -> float:
        """How much of a mean step lies in these spans."""
        return self.mean_ms((spans & self.counted_time).total)

    def mean_ms(self, total_ns: float) -> float:
        """A sum over the counted steps, as milliseconds per step."""
        return float(total_ns) / int(self.counted.sum()) / NS_PER_MS

    def in_counted_step(self, step_indexes: Ints) -> Mask:
        return np.asarray(np.append(self.counted, False)[step_indexes])

    @cached_property
    def step_ms(self) -> float:
        return self.mean_ms(self.counted_time.total)

    @cached_property
    def device(self) -> DeviceInfo | None:
        """The accelerator that did most of the work."""
        ids, counts = self.device_counts
        return self.device_info(int(ids[counts.argmax()])) if len(ids) else None

    @cached_property
    def device_counts(self) -> tuple[Ints, Ints]:
        """The ids of the devices in use, ascending, and how many pieces of work each has."""
        return np.unique(self.trace.work["device"].drop_nulls().to_numpy(), return_counts=True)

    def device_info(self, device_id: int) -> DeviceInfo | None:
        devices = self.trace.header.devices
        # ROCm numbers its agents with the CPUs included, so an id may be missing. A machine's GPUs are alike.
        alike = len({(device.name, device.capacity_bytes) for device in devices}) == 1
        return next((device for device in devices if device.id == device_id), devices[0] if alike else None)
