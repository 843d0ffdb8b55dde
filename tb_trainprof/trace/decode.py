"""One chunk of events to columns. This is the hot path, and it imports neither Polars nor NumPy."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, TypeVar

import msgspec

from tb_trainprof.trace import numbers
from tb_trainprof.trace.chunks import Envelope
from tb_trainprof.trace.limits import NESTING
from tb_trainprof.trace.numbers import Column
from tb_trainprof.trace.repair import SEPARATORS, UNREADABLE, check_nesting, repair
from tb_trainprof.trace.schema import ABSENT, COLLECTIVE_DETAILS, COLUMNS, MEMORY_NAMES, Args, Event, kind_of
from tb_trainprof.trace.vendors import ASCEND_FLOW

Columns = dict[str, Column]
TrackKey = tuple[int | str | None, int | str | None, int | None]  # pid, tid, rank
Key = TypeVar("Key", bound=Hashable)

_decode = msgspec.json.Decoder(list[Event], strict=False).decode
_decode_times_as_text = msgspec.json.Decoder(list[Event], strict=False, float_hook=str).decode
# A comprehension that names its attribute is three times as quick as `attrgetter`.
_VALUES_OF: dict[str, Callable[[list[Args]], list[Any]]] = {
    name: eval(f"lambda args: [one.{name} for one in args]") for name in Args.__struct_fields__
}


class Decoded(msgspec.Struct):
    """In the columns, `track` indexes `tracks`, type code "I" indexes `texts`, and NULL or NaN is missing.

    Times are `start_us` and `duration_us`. Where doubles do not hold them, they are `start` and `duration`,
    in nanoseconds.
    """

    # By kind and category. The kind "edge" has the B and E events, and "flow" the ends of Ascend's flows.
    tables: dict[tuple[str, str], Columns] = {}
    texts: list[Any] = []
    tracks: list[TrackKey] = []
    thread_names: dict[TrackKey, str] = {}
    process_names: dict[str, str] = {}
    counts: Counter[str] = msgspec.field(default_factory=Counter)
    envelope: Envelope | None = None  # after the last chunk


def decode(chunk: bytes) -> Decoded:
    counts: Counter[str] = Counter()
    text, events = valid_events(chunk, counts)
    try:
        decoded = _ColumnBuilder(_float_times).build(events)
    except _InexactTimes:
        decoded = _ColumnBuilder(_text_times).build(_decode_times_as_text(text))
    decoded.counts = counts
    return decoded


def valid_events(chunk: bytes, counts: Counter[str]) -> tuple[bytes, list[Event]]:
    """The chunk as a valid JSON list, repaired if need be, and its events."""
    if NESTING.value < NESTING.default:  # the decoder itself stops at about the default
        check_nesting(chunk)
    text = b"".join([b"[", memoryview(chunk)[: chunk.rfind(b"}") + 1], b"]"])
    if not chunk[len(text) - 2 :].strip(SEPARATORS):
        with suppress(*UNREADABLE):
            return text, _decode(text)
    text = repair(chunk, counts)
    return text, _decode(text)


class _InexactTimes(Exception):
    pass


def _float_times(events: list[Event]) -> Columns:
    times = numbers.microseconds([event.ts for event in events], [event.dur for event in events])
    if times is None:
        raise _InexactTimes
    return {"start_us": times[0], "duration_us": times[1]}


def _text_times(events: list[Event]) -> Columns:
    return {
        "start": numbers.packed("q", [numbers.nanoseconds(event.ts) for event in events]),
        "duration": numbers.packed("q", [numbers.nanoseconds(event.dur) for event in events]),
    }


class _Numbering(defaultdict[Key, int]):
    """Gives each distinct key the next number."""

    def __init__(self) -> None:
        super().__init__(count().__next__)

    def numbers(self, keys: Sequence[Key]) -> Column:
        return numbers.packed("I", itemgetter(*keys)(self) if len(keys) > 1 else [self[keys[0]]])


class _ColumnBuilder:
    def __init__(self, times: Callable[[list[Event]], Columns]) -> None:
        self._times = times
        self._texts: _Numbering[Any] = _Numbering()
        self._tracks: _Numbering[TrackKey] = _Numbering()

    def build(self, events: list[Event]) -> Decoded:
        decoded = Decoded()
        ranges: defaultdict[str, list[Event]] = defaultdict(list)
        memory, edges, flows = [], [], []
        for event in events:
            phase = event.ph
            if phase == "X":
                ranges[event.cat].append(event)
            elif phase == "M":
                if (name := event.args.name) is None:
                    continue
                if event.name == "thread_name":
                    decoded.thread_names[event.pid, event.tid, event.args.rank] = str(name)
                elif event.name == "process_name":
                    decoded.process_names[str(event.pid)] = str(name)
            elif event.name in MEMORY_NAMES:
                memory.append(event)
            elif phase in {"B", "E"}:
                edges.append(event)
                if phase == "B":
                    ranges[event.cat].append(event)
            elif event.name == ASCEND_FLOW:
                flows.append(event)
        ranges.pop("Trace", None)  # it spans the recording and says nothing
        for category, group in ranges.items():
            kind = kind_of(category)
            decoded.tables[kind, category] = self._columns(group, COLUMNS[kind])
        if memory:
            decoded.tables["memory", ""] = self._columns(memory, COLUMNS["memory"])
        if edges:
            begins = numbers.packed("B", [event.ph == "B" for event in edges])
            decoded.tables["edge", ""] = self._columns(edges, {}) | {"begins": begins}
        if flows:
            decoded.tables["flow", ""] = self._columns(flows, {}) | {
                "begins": numbers.packed("B", [event.ph == "s" for event in flows]),
                "flow": self._texts.numbers([str(event.id) for event in flows]),
            }
        decoded.texts, decoded.tracks = list(self._texts), list(self._tracks)
        return decoded

    def _columns(self, events: list[Event], wanted: dict[str, type]) -> Columns:
        args = [event.args for event in events]
        columns = self._times(events) | {
            "track": self._track_numbers(
                [e.pid for e in events], [e.tid for e in events], [a.rank for a in args]
            ),
            "name": self._texts.numbers([e.name for e in events]),
        }
        for name, kind in wanted.items():
            if name in COLLECTIVE_DETAILS and "collective" not in columns:
                continue
            values = _VALUES_OF[name](args)
            if values[0] is ABSENT[kind] and values.count(values[0]) == len(values):
                continue
            if kind is int:
                columns[name] = numbers.integers(values)
            elif kind is float:
                columns[name] = numbers.floats(values)
            else:  # JSON holds no NUL, so this makes `bytes` of each `Raw` in two calls.
                columns[name] = self._texts.numbers(
                    values if kind is str else b"\0".join(values).split(b"\0")
                )
        return columns

    def _track_numbers(self, *ids: list[Any]) -> Column:
        if all(values.count(values[0]) == len(values) for values in ids):
            return self._tracks.numbers([next(zip(*ids, strict=True))]) * len(ids[0])
        return self._tracks.numbers(list(zip(*ids, strict=True)))
