"""The host's events, with the training thread and the landmarks of an iteration picked out."""

from functools import cached_property

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, Mask, among
from tb_trainprof.events.intervals import Spans
from tb_trainprof.events.labels import PHASE_LABELS
from tb_trainprof.events.phase import Phase
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.trace import names


class Host(Ranges):
    def __init__(self, table: pl.DataFrame) -> None:
        super().__init__(table)
        self.is_operator: Mask = (table["kind"] == "operator").to_numpy()
        self.is_label: Mask = (table["kind"] == "label").to_numpy()
        self.is_runtime: Mask = (table["kind"] == "runtime").to_numpy()
        self.is_compilation = self.named(names.COMPILING) & ~self.named(names.NOT_COMPILING)
        # The compiler runs backward passes to trace them.
        traced = self.spans(self.is_compilation).contains(self.start) & ~self.holds(self.is_compilation)
        self.is_node = self.is_operator & self.named(names.NODE) & ~traced
        self.is_marker = self.named(names.MARKER)
        self.is_update = self.named(names.UPDATE)
        self.is_zero_grad = self.named(names.ZERO_GRAD)
        self.is_loader = self.named(names.LOADER)
        self.in_node = self.within(self.is_node)
        self.sequence: Ints = table["sequence"].fill_null(NONE).to_numpy()

    @cached_property
    def main_track(self) -> int:
        """The training thread."""
        forward = self.is_operator & ~self.in_node
        for clue in (self.is_marker, self.is_update & ~self.in_node, forward, self.rows >= 0):
            if clue.any():
                return int(np.bincount(self.track[clue]).argmax())
        return NONE

    @cached_property
    def on_main(self) -> Mask:
        return np.asarray(self.track == self.main_track)

    @cached_property
    def on_training_threads(self) -> Mask:
        """On the training thread, or on one of autograd's."""
        return self.on_main | among(self.track, self.track[self.is_node])

    @cached_property
    def has_autograd_thread(self) -> bool:
        """Autograd has a thread for each accelerator. For the CPU it runs on the thread that calls it."""
        forward_threads = np.unique(self.track[self.is_model_work & self.is_top_operator & ~self.in_node])
        return bool((self.is_node & ~self.on_main & ~among(self.track, forward_threads)).any())

    @cached_property
    def top_operator(self) -> Ints:
        """For each row, the outermost operator around it: the one that the user's code called.

        A compiled region that holds a whole iteration does not count.
        """
        landmarks = self.is_node | self.is_update | self.is_loader | self.is_marker
        return self.outermost(self.is_operator & (self.in_node | ~self.holds(landmarks)))

    @cached_property
    def is_top_operator(self) -> Mask:
        return np.asarray(self.top_operator == self.rows)

    @cached_property
    def is_model_work(self) -> Mask:
        return self.holds(self.is_operator & self.named(names.MODEL_WORK))

    @cached_property
    def records_gradients(self) -> Mask:
        """Operators that ran with autograd on."""
        return self.is_operator & ~self.is_node & (self.sequence >= 0)

    @cached_property
    def forward_of_node(self) -> Ints:
        """For each autograd node, the operator that created it.

        Many operators can share a sequence number; it moves on after the one that makes a node.
        """
        made = np.full(len(self), NONE)
        # Each thread counts for itself, so recomputation on autograd's thread has numbers of its own.
        outer = self.is_node & (self.named(names.NODE_WRAPPER) | ~self.named(names.NODE_WRAPPER).any())
        nested = np.where(self.is_node, self.within(outer & self.inside(outer)), self.in_node)
        rows = pl.DataFrame(
            {"row": self.rows, "sequence": self.sequence, "start": self.start, "nested": nested}
        )
        nodes = rows.filter(self.is_node & (self.sequence >= 0)).sort("start", "row")
        makers = rows.filter(self.records_gradients).sort("start", "row")
        pairs = nodes.join_asof(
            makers, on="start", by=["sequence", "nested"], suffix="_maker", check_sortedness=False
        )
        made[pairs["row"].to_numpy()] = pairs["row_maker"].fill_null(NONE).to_numpy()
        return made

    def labels_of(self, phase: Phase) -> Mask:
        return self.is_label & self.on_main & self.named(PHASE_LABELS[phase])

    @cached_property
    def loader_waits(self) -> Spans:
        return self.spans(self.is_loader & self.on_main)

    @cached_property
    def data_waits(self) -> Spans:
        return self.loader_waits | self.spans(self.labels_of(Phase.DATA))

    @cached_property
    def updates(self) -> Spans:
        return self.spans(self.is_update & self.on_training_threads)
