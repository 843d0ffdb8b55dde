"""Forward, evaluation and the batch's copies: the phases that nothing in a trace marks.

The training thread is cut at every landmark. Each stretch between two is judged by its actions.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tb_trainprof.events.arrays import Ints, among
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import NEVER, Spans, sorted_edges
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.thread import LONG_GAP_NS, TrainingThread
from tb_trainprof.trace import vendors

# A teacher or a target network is called once or twice, and recycling three times; more is generation.
_GENERATION_CALLS = 4
# A pause under this share of the no-gradient work before it does not part that work from the forward.
_PARTING_SHARE = 0.1


@dataclass(frozen=True)
class Claim:
    start: int
    end: int
    phase: Phase
    guessed: bool = False  # it rests on the order of operators alone


def claims_of(spans: Spans, phase: Phase, guessed: bool = False) -> list[Claim]:
    return [Claim(start, end, phase, guessed) for start, end in zip(spans.start, spans.end, strict=True)]


def spans_of(claims: list[Claim], bridge: int = -1) -> Spans:
    start, end = np.array([(claim.start, claim.end) for claim in claims], np.int64).reshape(-1, 2).T
    return Spans.union(start, end, bridge=bridge)


@dataclass(frozen=True)
class _Stretch:
    end: int
    actions: Ints
    after_wait: bool
    before_wait: bool
    before_backward: bool
    holds_gradients: bool  # it lies between a backward pass and the update
    in_update: bool


class ModelWork:
    def __init__(
        self, host: Host, thread: TrainingThread, passes: Spans, steps: Spans, unmarked_updates: Spans
    ) -> None:
        self._host, self._thread, self._passes, self._steps = host, thread, passes, steps
        self._unmarked_updates = unmarked_updates
        self._has_layers = bool((thread.is_layer & thread.learns).any())
        self._trained_modules = np.unique(thread.module[thread.is_call & thread.learns])

    @cached_property
    def claims(self) -> list[Claim]:
        thread, claims = self._thread, []
        stretches = list(self._stretches())
        for stretch, following in zip(stretches, [*stretches[1:], None], strict=False):
            if not len(self._passes):
                claims += self._inference(stretch)
            elif stretch.before_backward or thread.learns[stretch.actions].any() or self._awaits(following):
                claims += self._training(stretch)
            elif not stretch.in_update:
                claims += self._evaluation(stretch, stretch.actions) or self._moved_batch(stretch)
        return claims if len(self._passes) else claims + self._serving()

    def no_grad(self, forward: Spans) -> Spans | None:
        """Module calls without gradients, and model work before a forward's first operator with them."""
        host, thread = self._host, self._thread
        if not thread.knows_gradients:
            return None
        learning = np.append(thread.learning_starts, NEVER)
        first = learning[np.searchsorted(learning, forward.start)]
        leading = Spans(forward.start, np.minimum(first, forward.end))
        model_work = host.start[host.is_top_operator & host.on_main & host.is_model_work]
        frozen = thread.is_call & ~thread.learns
        calls = Spans(thread.start[frozen], thread.end[frozen]) & forward
        return (leading[leading.count_within(model_work) > 0] | calls) - thread.without_operators

    def _awaits(self, following: _Stretch | None) -> bool:
        """Without sequence numbers: whether the next backward pass has no forward of its own."""
        if self._thread.knows_gradients or following is None:
            return False
        return following.before_backward and not self._thread.is_model_work[following.actions].any()

    def _stretches(self) -> Iterator[_Stretch]:
        host, passes, waits = self._host, self._passes, self._host.data_waits
        labelled = host.spans(host.labels_of(Phase.OPTIMIZER) & ~host.inside(host.is_update))
        labelled = labelled[labelled.count_within(passes.start) == 0]  # one around a closure says nothing
        evaluation = host.spans(host.labels_of(Phase.EVALUATION))
        taken = passes | waits | evaluation | labelled | self._unmarked_updates
        last = self._thread.end.max(initial=0)
        cuts = sorted_edges(taken.edges, self._steps.edges, host.updates.edges)
        cuts = cuts if len(self._passes) else sorted_edges(cuts, np.array([last]))
        actions = np.flatnonzero(~taken.contains(self._thread.start))
        bounds = np.searchsorted(self._thread.start[actions], cuts)
        start, end = cuts[:-1], cuts[1:]
        flags = np.stack(
            [
                np.isin(start, waits.end),
                np.isin(end, waits.start),
                np.isin(end, passes.start),
                np.isin(start, passes.end) & np.isin(end, np.append(host.updates.start, labelled.start)),
                host.updates.contains(start),
            ],
            axis=1,
        )
        for n in np.flatnonzero(np.diff(bounds)):
            yield _Stretch(end[n], actions[bounds[n] : bounds[n + 1]], *flags[n])

    def _training(self, stretch: _Stretch) -> list[Claim]:
        thread, actions, active = self._thread, stretch.actions, self._active(stretch)
        if not len(active):
            return []
        model = active[thread.is_model_work[active]]
        model = model if len(model) else active[-1:]
        evaluated = self._last_evaluation(model)
        model, active = model[model > evaluated], active[active > evaluated]
        first = active[thread.burst[active] == thread.burst[model[0]]][0]
        before = actions[actions < first]
        evaluation = self._evaluation(stretch, before) if evaluated >= 0 else []

        start, last_burst = thread.start[first], thread.burst[model[-1]]
        end = min(thread.end[actions[thread.burst[actions] == last_burst]].max(), stretch.end)
        gaps = thread.gaps[np.arange(thread.burst[first], np.searchsorted(thread.gaps.start, stretch.end))]
        gaps = Spans(gaps.start, np.minimum(gaps.end, stretch.end))
        knows_calls = thread.is_call[model].any()
        if stretch.before_backward and not (knows_calls and (gaps.start >= end).any()):
            end = stretch.end
        gaps = gaps[gaps.start < end]
        return [
            *evaluation,
            *self._copies(before[before > evaluated], Phase.DATA),
            Claim(start, end, Phase.FORWARD),
            *claims_of(gaps, Phase.OTHER if knows_calls else Phase.FORWARD, guessed=not knows_calls),
        ]

    def _active(self, stretch: _Stretch) -> Ints:
        """The actions that can start a forward."""
        thread = self._thread
        active = stretch.actions[~thread.is_passive[stretch.actions]]
        if stretch.in_update and thread.has_gradients[active].any():
            return active[thread.has_gradients[active]]  # LBFGS's own arithmetic has none
        return active

    def _last_evaluation(self, model: Ints) -> int:
        """Of the model work before the first with gradients, the last action that is no part of forward."""
        thread = self._thread
        first_learning = int(thread.learns[model].argmax())
        lead = model[:first_learning]
        if not len(lead):
            return -1
        modules_called, parted = self._parting(model)
        parted = self._usual_partings.get(modules_called, parted)
        _, module, calls = np.unique(thread.module[lead], return_inverse=True, return_counts=True)
        read_outs = np.cumsum(thread.reads_out[lead[0] : model[first_learning] + 1])
        is_read_out = np.diff(read_outs[model[: first_learning + 1] - lead[0]]) > 0
        # The trained module's result is a target only if it stays a tensor, and if there are few.
        is_trained = np.isin(thread.module[lead], self._trained_modules)
        evaluates = is_trained & (is_read_out | (calls[module] >= _GENERATION_CALLS))
        evaluates[:parted] = True
        return int(lead[evaluates].max(initial=-1))

    def _parting(self, model: Ints) -> tuple[bytes, int]:
        """The model work before the first with gradients: what it calls, and how much a pause cuts off."""
        thread = self._thread
        lead = model[: thread.learns[model].argmax()]
        pauses = thread.gaps.time_within(thread.end[lead], thread.start[model[1 : len(lead) + 1]])
        parts = pauses > _PARTING_SHARE * np.cumsum(thread.end[lead] - thread.start[lead])
        return thread.module[lead].tobytes(), int(np.flatnonzero(parts).max(initial=-1)) + 1

    @cached_property
    def _usual_partings(self) -> dict[bytes, int]:
        """Where most forwards that start alike are cut. A pause in a few of them is the OS, or the GC."""
        thread = self._thread
        actives = map(self._active, self._stretches())
        models = (active[thread.is_model_work[active]] for active in actives)
        partings = [self._parting(model) for model in models if thread.learns[model].any()]
        alike = Counter(calls for calls, _ in partings)
        return {calls: parted for (calls, parted), n in Counter(partings).items() if 2 * n > alike[calls]}

    def _evaluation(self, stretch: _Stretch, actions: Ints) -> list[Claim]:
        """Each burst that runs the model. Bare matrix products are the model only if it has no layers."""
        thread = self._thread
        evidence = thread.is_call[actions]
        if not stretch.holds_gradients:
            evidence |= thread.is_layer[actions] | (thread.is_model_work & thread.is_compiled)[actions]
            evidence |= thread.is_model_work[actions] & stretch.after_wait
        guessed = not (evidence.any() or self._has_layers or stretch.holds_gradients)
        model = actions[thread.is_model_work[actions] if guessed else evidence]
        actions = actions[np.isin(thread.burst[actions], thread.burst[model])]
        actions = actions[np.logical_or.accumulate(~thread.is_passive[actions] | thread.is_copy[actions])]
        bursts = thread.bursts(actions)
        return claims_of(Spans(bursts.start, np.minimum(bursts.end, stretch.end)), Phase.EVALUATION, guessed)

    def _moved_batch(self, stretch: _Stretch) -> list[Claim]:
        """Accelerate moves one batch to the device and then fetches the next."""
        thread, actions = self._thread, stretch.actions
        if not stretch.before_wait:
            return []
        last = thread.is_passive[actions] & (thread.burst[actions] == thread.burst[actions[-1]])
        return self._copies(actions[np.logical_and.accumulate(last[::-1])[::-1]], Phase.DATA)

    def _copies(self, actions: Ints, phase: Phase) -> list[Claim]:
        copies = actions[self._thread.is_copy[actions]]
        return claims_of(Spans(self._thread.start[copies], self._thread.end[copies]), phase)

    def _inference(self, stretch: _Stretch) -> list[Claim]:
        """With no backward pass anywhere, operators are forward, and so are graphs launched among them."""
        thread, actions = self._thread, stretch.actions
        started = np.logical_or.accumulate(~thread.is_passive[actions])
        if stretch.in_update or not self._host.is_operator.any():
            return []
        if not started.any():
            return self._moved_batch(stretch)
        forward = claims_of(thread.bursts(actions[started]), Phase.FORWARD)
        return self._copies(actions[~started], Phase.DATA) + forward

    def _serving(self) -> list[Claim]:
        """A server runs its model on many threads."""
        host = self._host
        launches = host.is_runtime & host.named(vendors.LAUNCH)
        threads = among(host.track, host.track[(host.is_model_work | launches) & ~host.on_main])
        loads = among(host.track, host.track[host.is_loader])
        busy = (host.is_top_operator | launches) & threads & ~loads & host.is_operator.any()
        return claims_of(host.spans(busy, bridge=LONG_GAP_NS), Phase.FORWARD)
