"""When each node of a graph ends.

Along a chain, a node's end is the sum of the durations so far plus the longest that any edge has held the
chain up. That is a running maximum over edges, so all whose sources are known take one NumPy call.
"""

import numpy as np

from tb_trainprof.events.arrays import NONE, Floats, Ints, mask_of, take
from tb_trainprof.model.graph import Graph

_FIRST_LOOK = 32


class Solver:
    """How long a chain has been held up is kept in slots: one at each chain's start, one before each stretch
    of edges, which carries that over, and one for each edge.
    """

    def __init__(self, graph: Graph) -> None:
        edges, self._starts = graph.edges, graph.chain_starts
        chain = np.arange(len(self._starts)).repeat(np.diff(self._starts, append=graph.size))
        so_far = np.bincount(edges.target, minlength=graph.size).cumsum()
        self._first_edges = np.append(0, so_far)[np.append(self._starts, graph.size)]
        last_edge = np.where(so_far > self._first_edges[chain], so_far - 1, NONE)
        self._needs = last_edge[edges.source]
        first, stop, before = np.array(self._in_order(), np.int64).reshape(-1, 3).T

        begin = len(self._starts) + np.cumsum(stop - first + 1) - (stop - first + 1)
        by_edge = first.argsort()
        slot = np.arange(len(edges.source)) + (begin + 1 - first)[by_edge].repeat((stop - first)[by_edge])
        self._slot_of_node = np.where(last_edge >= 0, take(slot, last_edge, 0), chain)
        count = len(self._starts) + len(first) + len(slot)
        needs = np.zeros(count, np.int64)
        needs[begin] = np.where(before >= 0, slot[before], chain[edges.target[first]])
        of_source = self._slot_of_node[edges.source]
        gives_way = of_source >= begin[by_edge].repeat((stop - first)[by_edge])
        needs[slot] = np.where(gives_way, chain[edges.source], of_source)
        # A slot without an edge holds nothing up: it leads from a node to the same place.
        self._source_end, self._target_start = np.zeros((2, count), np.int64)
        self._source_end[slot], self._target_start[slot] = edges.source + 1, edges.target
        self._slot_of_edge = slot
        places = map(slice, begin.tolist(), (begin + 1 + stop - first).tolist())
        self._stretches = [(place, needs[place]) for place in places]

    def end_times(self, durations: Floats, lags: Floats, nodes: Ints | slice = slice(None)) -> Floats:
        """A duration for each node, and a lag for each edge. A lag of -inf drops its edge."""
        busy = np.zeros(len(durations) + 1)
        np.cumsum(durations, out=busy[1:])
        held = busy.take(self._source_end)
        held -= busy.take(self._target_start)
        held[self._slot_of_edge] += lags
        held[: len(self._starts)] = -busy[self._starts]
        accumulate = np.maximum.accumulate
        for place, needs in self._stretches:
            stretch = held[place]
            stretch += held[needs]
            accumulate(stretch, out=stretch)
        return np.asarray(busy[1:][nodes] + held.take(self._slot_of_node[nodes]))

    def _in_order(self) -> list[tuple[int, int, int]]:
        """Runs of one chain's edges, each after all that it needs, with the chain's edge before the run."""
        solved = np.append(np.zeros(len(self._needs), bool), True)
        firsts, stops = self._first_edges[:-1].tolist(), self._first_edges[1:].tolist()
        next_edge = {chain: first for chain, first in enumerate(firsts) if first < stops[chain]}
        stretches: list[tuple[int, int, int]] = []
        forced = 0
        while next_edge:
            count = len(stretches)
            for chain, first in list(next_edge.items()):
                stop, forced = self._first_unready(solved, first + forced, stops[chain]), 0
                if stop > first:
                    stretches.append((first, stop, first - 1 if first > firsts[chain] else NONE))
                    solved[first:stop], next_edge[chain] = True, stop
                if stop == stops[chain]:
                    del next_edge[chain]
            forced = int(len(stretches) == count)  # Impossible times can make a cycle. One edge gives way.
        return stretches

    def _first_unready(self, solved: np.ndarray, first: int, stop: int) -> int:
        look = _FIRST_LOOK
        while first < stop and solved[self._needs[first]]:
            ready = solved[self._needs[first : min(first + look, stop)]]
            first += len(ready) if ready.all() else int(ready.argmin())
            look *= 4
        return first


class LongestChain:
    """For given end times, the nodes that one after another make a node end when it does."""

    def __init__(self, graph: Graph, ends: Floats, lags: Floats) -> None:
        edges, nodes = graph.edges, np.arange(graph.size)
        opens_chain = mask_of(graph.chain_starts, graph.size)
        arrival = ends[edges.source] + lags
        latest = np.where(opens_chain, -np.inf, np.roll(ends, 1))
        np.maximum.at(latest, edges.target, arrival - 0.5)  # in a tie the chain's own order wins
        binds = arrival - 0.5 == latest[edges.target]
        self._source = np.full(graph.size, NONE)
        self._source[edges.target[binds]] = edges.source[binds]
        self._entry = np.maximum.accumulate(nodes * (opens_chain | (self._source >= 0)))
        self._ends = ends

    def leading_to(self, node: int, since: float) -> tuple[Ints, Floats]:
        """The nodes in order, and the times between them: one more, from `since` to the last node's end."""
        runs, seen = [], set()
        while node >= 0 and self._ends[node] > since and node not in seen:
            seen.add(node)
            entry = self._entry.item(node)
            past = int(self._ends[entry : node + 1].searchsorted(since, "right"))
            runs.append(np.arange(entry + past, node + 1))
            node = NONE if past else self._source.item(entry)
        nodes = np.concatenate([np.zeros(0, np.int64), *runs[::-1]])
        ends = np.minimum.accumulate(take(self._ends, nodes, 0)[::-1])[::-1]
        return nodes, np.append(since, ends)
