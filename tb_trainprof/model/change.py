"""What a fix does to the graph of a step, at its best, likeliest and worst."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tb_trainprof.events.intervals import Spans
from tb_trainprof.model.edits import Edit, outside

Scenario = Sequence[Edit]


class Assumption(NamedTuple):
    """What no trace holds, such as the speed of a kernel that has not run: a factor on durations."""

    best: float
    likely: float
    worst: float
    subject: str  # "bf16 matmuls"
    source: str

    def __str__(self) -> str:
        return (
            f"{self.subject} take {self.likely:.0%} of today's time "
            f"({self.best:.0%} to {self.worst:.0%}): {self.source}"
        )


@dataclass(frozen=True)
class Change:
    best: Scenario
    likely: Scenario
    worst: Scenario
    assumption: Assumption | None = None

    @classmethod
    def exactly(cls, *edits: Edit) -> "Change":
        return cls(edits, edits, edits)

    @classmethod
    def assuming(cls, assumption: Assumption, edits: Callable[[float], Scenario]) -> "Change":
        return cls(edits(assumption.best), edits(assumption.likely), edits(assumption.worst), assumption)

    @property
    def edits(self) -> list[Edit]:
        return [*self.best, *self.likely, *self.worst]

    def outside(self, host_time: Spans) -> "Change":
        moved = {edit: outside(edit, host_time) for edit in self.edits}  # Equal scenarios stay equal.
        best, likely, worst = (
            [moved[edit] for edit in edits] for edits in (self.best, self.likely, self.worst)
        )
        return Change(best, likely, worst, self.assumption)
