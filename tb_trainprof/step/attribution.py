"""Who owns each instant of a step: the device's work if it has any, else what the host is doing."""

from dataclasses import dataclass

import numpy as np

from tb_trainprof.events.arrays import NONE, Ints, take
from tb_trainprof.events.intervals import NEVER, Piecewise, Spans, sorted_edges
from tb_trainprof.events.phase import Phase
from tb_trainprof.step.work import Work

_WEAKEST_FIRST = (
    Phase.COMMUNICATION,
    Phase.OTHER,
    Phase.DATA,
    Phase.EVALUATION,
    Phase.OPTIMIZER,
    Phase.FORWARD,
    Phase.BACKWARD,
)


@dataclass(frozen=True)
class Attribution:
    phases: Piecewise
    starved: Spans  # the device, if there is one, has nothing to do: the step waits for the host
    work_row: Piecewise  # the work that runs or is queued, which gives the phase; NONE while starved
    launch_time: Ints  # of each row of work

    def owned_by(self, host_time: Spans, within: Spans) -> tuple[Spans, Ints]:
        """The pieces of `within` that these stretches of the host own, and the stretch behind each.

        The host owns the instants of the work that it launches, and those in which the device waits for it.
        """
        if not len(host_time):
            return host_time, np.zeros(0, np.int64)
        pieces = within.cut(np.append(self.work_row.edges, host_time.edges))
        row = self.work_row.at(pieces.start)
        stretch = host_time.index_at(np.where(row >= 0, take(self.launch_time, row, NONE), pieces.start))
        return pieces[stretch >= 0], stretch[stretch >= 0]


def find_attribution(host_phases: Piecewise, waiting: Spans, work: Work, extent: Spans) -> Attribution:
    """`waiting` is where the host waits for a collective that runs on the CPU."""
    order = np.lexsort((work.launch_time, work.start))
    edges = sorted_edges(
        extent.edges,
        host_phases.edges,
        waiting.edges,
        work.start,
        work.end,
        work.launch_time[work.is_launched],
    )
    now = edges[:-1]
    upcoming = take(order, np.searchsorted(work.start[order], now, "right"), NONE)
    launch_time = np.where(work.is_launched | work.is_older, work.launch_time, NEVER)
    row = np.where(take(launch_time, upcoming, NEVER) <= now, upcoming, NONE)
    for phase in _WEAKEST_FIRST:
        running = _running(work, order[work.owner[order] == phase], now)
        row = np.where(running >= 0, running, row)

    on_host = np.where(waiting.contains(now), Phase.COMMUNICATION, host_phases.at(now))
    starved = row < 0
    return Attribution(
        Piecewise(edges, np.where(starved, on_host, take(work.owner, row, NONE)), Phase.OTHER).merged(),
        Spans.union(now[starved], edges[1:][starved], bridge=0),
        Piecewise(edges, row, NONE).merged(),
        work.launch_time,
    )


def _running(work: Work, rows: Ints, times: Ints) -> Ints:
    """Of these rows, which are in order of their starts, the one that runs at each time and ends last.

    The times ascend.
    """
    if not len(rows):
        return np.full(len(times), NONE)
    end = work.end[rows]
    lasting = rows[
        np.maximum.accumulate(np.where(end == np.maximum.accumulate(end), np.arange(len(rows)), 0))
    ]
    row = np.append(NONE, lasting).repeat(
        np.diff(times.searchsorted(work.start[rows]), prepend=0, append=len(times))
    )
    return np.where(take(work.end, row, 0) > times, row, NONE)
