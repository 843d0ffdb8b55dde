"""When each node of a graph ends.

Along a chain, a node's end is the sum of the durations so far plus the longest that any edge has held the
chain up. That is a running maximum over edges, so all whose sources are known take one NumPy call.
"""

import numpy as np

from tb_trainprof.events.arrays import NONE, Floats, Ints, Mask, mask_of, take
from tb_trainprof.model.graph import Graph

_FIRST_LOOK = 128


class Solver:
    """How long a chain has been held up is kept in slots. Each chain has one for its start. Each stretch of
    edges has one that carries over from the chain's last stretch, and then one for each edge.
    """

    def __init__(self, graph: Graph) -> None:
        edges, self._starts = graph.edges, graph.chain_starts
        chain = np.arange(len(self._starts)).repeat(np.diff(self._starts, append=graph.size))
        edges_so_far = np.bincount(edges.target, minlength=graph.size).cumsum()
        first_edges = np.append(0, edges_so_far)[np.append(self._starts, graph.size)]
        last_edge = np.where(edges_so_far > first_edges[chain], edges_so_far - 1, NONE)
        first, stop, before = _stretches_in_order(last_edge[edges.source], first_edges)

        sizes = stop - first + 1
        head = len(self._starts) + sizes.cumsum() - sizes
        stretch = np.argsort(first).repeat(np.sort(stop) - np.sort(first))  # of each edge
        self._slot_of_edge = head[stretch] + 1 + np.arange(len(stretch)) - first[stretch]
        self._slot_of_node = np.where(last_edge >= 0, take(self._slot_of_edge, last_edge, 0), chain)

        # A slot without an edge leads from the first node to itself, and so adds nothing.
        needs, self._source_end, self._target = np.zeros((3, len(self._starts) + sizes.sum()), np.int64)
        self._source_end[self._slot_of_edge], self._target[self._slot_of_edge] = (
            edges.source + 1,
            edges.target,
        )
        needs[head] = np.where(before >= 0, self._slot_of_edge[before], chain[edges.target[first]])
        of_source = self._slot_of_node[edges.source]
        needs[self._slot_of_edge] = np.where(of_source < head[stretch], of_source, chain[edges.source])
        self._stretches = [(one, needs[one]) for one in map(slice, head.tolist(), (head + sizes).tolist())]

    def end_times(self, durations: Floats, lags: Floats, nodes: Ints | slice = slice(None)) -> Floats:
        """A duration for each node, and a lag for each edge. A lag of -inf drops its edge."""
        busy = np.zeros(len(durations) + 1)  # before each node, through all chains
        np.cumsum(durations, out=busy[1:])
        held = busy.take(self._source_end) - busy.take(self._target)
        held[self._slot_of_edge] += lags
        held[: len(self._starts)] = -busy[self._starts]
        for slots, needs in self._stretches:
            held[slots] = np.maximum.accumulate(held[slots] + held[needs])
        return np.asarray(busy[1:][nodes] + held.take(self._slot_of_node[nodes]))


def _stretches_in_order(needs: Ints, first_edges: Ints) -> Ints:
    """Runs of one chain's edges, each after the edges that it needs. The rows are each run's first edge,
    where it stops, and the chain's edge before it.
    """
    solved = np.append(np.zeros(len(needs), bool), True)
    firsts, stops = first_edges[:-1].tolist(), first_edges[1:].tolist()
    next_edge = {chain: first for chain, first in enumerate(firsts) if first < stops[chain]}
    stretches: list[tuple[int, int, int]] = []
    forced = 0
    while next_edge:
        count = len(stretches)
        for chain, first in list(next_edge.items()):
            stop, forced = _first_unready(solved, needs, first + forced, stops[chain]), 0
            if stop > first:
                stretches.append((first, stop, first - 1 if first > firsts[chain] else NONE))
                solved[first:stop], next_edge[chain] = True, stop
            if stop == stops[chain]:
                del next_edge[chain]
        forced = int(len(stretches) == count)  # Impossible times can make a cycle. One edge gives way.
    return np.array(stretches, np.int64).reshape(-1, 3).T


def _first_unready(solved: Mask, needs: Ints, first: int, stop: int) -> int:
    look = _FIRST_LOOK
    while first < stop and solved[needs[first]]:
        ready = solved[needs[first : min(first + look, stop)]]
        unready = int(ready.argmin())
        first += len(ready) if ready[unready] else unready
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
