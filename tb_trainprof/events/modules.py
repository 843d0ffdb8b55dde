"""The model's modules as a tree, and the module that any moment of forward or backward works for."""

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints, Mask, gather, take
from tb_trainprof.events.folding import Module, fold
from tb_trainprof.events.host import Host
from tb_trainprof.events.ranges import Ranges
from tb_trainprof.trace import names


class Modules(Ranges):
    """Calls of modules and autograd nodes. `owner` is the entry of `tree` that each one works for."""

    def __init__(self, host: Host, frames: Ranges) -> None:
        self._host = host
        calls = module_calls(host, frames)
        wrapped = take(host.named(names.NODE_WRAPPER), host.parent, False)
        is_node = host.is_node & ~wrapped if calls.height else np.zeros(len(host), bool)
        nodes = host.table.select("track", "start", "end", "name", node=host.rows).filter(is_node)
        both = pl.concat([nodes, calls], how="diagonal_relaxed")
        super().__init__(
            both.sort("track", "start", "end", descending=[False, False, True], maintain_order=True)
        )
        self.is_call = self.where(pl.col("node").is_null())
        self.in_backward: Mask = self.within(~self.is_call)
        self.tree: list[Module] = []
        self.owner: Ints = np.full(len(self), NONE)
        if calls.height:
            self._place_calls()
            self._place_nodes()

    def owner_at(self, tracks: Ints, times: Ints) -> Ints:
        return take(self.owner, self.at(tracks, times), NONE)

    def name_at(self, tracks: Ints, times: Ints) -> pl.Series:
        """The innermost module; in backward, the one whose gradients are being computed."""
        known = pl.Series("name", [module.name for module in self.tree], pl.String)
        return gather(known, self.owner_at(tracks, times))

    def owners_within(self, name: str) -> Mask:
        """For each entry of the tree, whether it is this module or within it. `NAME*` adds its copies."""
        place = fold(self.tree) if name.endswith("*") else range(len(self.tree))
        named = {place[n] for n, module in enumerate(self.tree) if module.name == name.removesuffix("*")}
        within = np.zeros(len(self.tree) + 1, bool)
        for index, module in enumerate(self.tree):
            within[index] = place[index] in named or within[module.parent]
        return within[:-1]

    def host_rows_within(self, name: str) -> Mask:
        """What the host does for this module and those that it calls, forward and backward."""
        return take(self.owners_within(name), self.owner_at(self._host.track, self._host.start), False)

    def _place_calls(self) -> None:
        places: dict[Module, int] = {}
        first_place: dict[str, int] = {}
        for recomputed in (False, True):
            chosen = self.is_call & (self.in_backward == recomputed)
            for depth in np.unique(self.depth[chosen]):
                rows = np.flatnonzero(chosen & (self.depth == depth))
                callers = take(self.owner, self.parent[rows], NONE)
                level = self.table[rows].select("name", "type", caller=callers, row=rows)
                for name, kind, caller, alike in (
                    level.group_by("name", "type", "caller", maintain_order=True).agg("row").iter_rows()
                ):
                    if recomputed and caller == NONE and name in first_place:
                        place = first_place[name]  # checkpointing calls it again without its callers
                    else:
                        place = places.setdefault(Module(name, kind, caller), len(places))
                    first_place.setdefault(name, place)
                    self.owner[alike] = place
        self.tree = list(places)

    def _place_nodes(self) -> None:
        host, rows = self._host, np.flatnonzero(~self.is_call)
        makers = host.forward_of_node[self.table["node"].to_numpy()[rows].astype(np.int64)]
        self.owner[rows] = self.owner_at(take(host.track, makers, NONE), take(host.start, makers, NONE))
        # The engine stores a parameter's gradient right after the node that computed it.
        stores = self.named("AccumulateGrad$")[rows]
        before = np.maximum.accumulate(np.where(stores, 0, np.arange(len(rows))))
        self.owner[rows] = self.owner[rows[before]]
        self.owner = take(self.owner, self.nearest(self.owner >= 0), NONE)


def module_calls(host: Host, frames: Ranges) -> pl.DataFrame:
    """From our labels, or else Lightning's, or else Python frames."""
    name = pl.col("name")
    for pattern in (names.MODULE_LABEL, names.LIGHTNING_MODULE_LABEL):
        if (labels := host.named(pattern)).any():
            parts = {"name": name.str.extract(pattern, 2), "type": name.str.extract(pattern, 1)}
            return host.table.filter(labels).select("track", "start", "end", **parts)
    instance = name.str.replace(names.MODULE_FRAME, "")
    calls = frames.table.filter(frames.named(names.MODULE_FRAME))
    return calls.select("track", "start", "end", name=instance, type=instance.str.replace(r"_\d+$", ""))
