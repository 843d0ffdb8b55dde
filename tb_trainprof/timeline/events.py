"""One event in full, and finding events by name."""

import numpy as np
import polars as pl
from msgspec import Struct

from tb_trainprof.events.arrays import Ints
from tb_trainprof.timeline.index import Index, Kind, Source

_MOST_LINKS = 200  # A graph launch or a step's marker can have thousands.
_SHOWN_ANYWAY = ("track", "start", "end", "name")


class Place(Struct):
    event: int
    lane: int
    start: int
    end: int
    name: str


class Link(Struct):
    launch: Place
    work: Place


class Details(Struct):
    place: Place
    kind: Kind
    phase: int
    arguments: dict[str, str | float]
    links: list[Link]  # of device work, its launch; of a host range, the first launches within it
    link_count: int
    caller: Place | None  # the range around it; for device work, the one around its launch


class Found(Struct):
    total: int
    position: int  # from 0, in the order of time
    place: Place | None


def details(index: Index, event: int) -> Details:
    source, row = index.locate(event)
    host, work = index.sources["host"], index.sources["work"]
    pieces = _linked_work(index, source, row)
    links = [
        Link(_place(host, index.work.launch[piece]), _place(work, piece)) for piece in pieces[:_MOST_LINKS]
    ]
    called, called_row = (host, index.work.launch[row]) if source is work and links else (source, row)
    parent = called.ranges.parent[called_row]
    columns = source.ranges.table.drop(_SHOWN_ANYWAY).row(row, named=True)
    return Details(
        place=_place(source, row),
        kind=source.kind,
        phase=int(source.phase[row]),
        arguments={key: value for key, value in columns.items() if value is not None},
        links=links,
        link_count=len(pieces),
        caller=_place(called, parent) if parent >= 0 else None,
    )


def _linked_work(index: Index, source: Source, row: int) -> Ints:
    host, work = index.host, index.work
    if source.kind == "work":
        return np.array([row] if work.is_launched[row] else [], np.int64)
    if source.kind != "host":
        return np.array([], np.int64)
    # The ranges within a row follow it in the table.
    track_end = np.searchsorted(host.track, host.track[row], "right")
    stop = row + max(1, int(np.searchsorted(host.start[row:track_end], host.end[row])))
    pieces = np.flatnonzero((work.launch >= row) & (work.launch < stop))
    return pieces[np.argsort(work.start[pieces], kind="stable")]


def find(
    index: Index, text: str, *, event: int | None, start: int, end: int, move: int, first: bool = False
) -> Found:
    """The match `move` places on from `event`.

    If that is no match: the longest or `first` one from `start` to `end`, or the nearest in that direction.
    """
    pattern = f"(?i){pl.escape_regex(text)}"
    matches = [
        (source, np.flatnonzero(source.ranges.names.searched_for(pattern)))
        for source in index.sources.values()
    ]
    events = np.concatenate([source.first_event + rows for source, rows in matches])
    starts = np.concatenate([source.ranges.start[rows] for source, rows in matches])
    ends = np.concatenate([source.ranges.end[rows] for source, rows in matches])
    if not len(events):
        return Found(0, 0, None)
    order = np.argsort(starts, kind="stable")
    current = np.flatnonzero(events[order] == event)
    shown = np.where((starts >= start) & (ends <= end), ends - starts, -1)[order]
    if len(current):
        position = current[0] + move
    elif shown.max() >= 0:
        position = (shown >= 0 if first else shown).argmax()
    else:
        position = (starts < start).sum() - (move < 0)
    position = int(position % len(events))
    return Found(len(events), position, _place(*index.locate(int(events[order[position]]))))


def _place(source: Source, row: int) -> Place:
    ranges, row = source.ranges, int(row)
    start, end = int(ranges.start[row]), int(ranges.end[row])
    return Place(source.first_event + row, int(source.lane[row]), start, end, ranges.table["name"][row])
