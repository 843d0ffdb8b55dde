"""A trace, or a stretch of it, as valid JSON for other viewers, however damaged the file is."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
import numpy as np

from tb_trainprof.errors import TrainprofError
from tb_trainprof.trace.chunks import CHUNK_BYTES, Chunks
from tb_trainprof.trace.collect import to_nanoseconds
from tb_trainprof.trace.decode import valid_events
from tb_trainprof.trace.header import top_level
from tb_trainprof.trace.numbers import microseconds, nanoseconds
from tb_trainprof.trace.schema import NULL, Event
from tb_trainprof.trace.sniff import is_pickle
from tb_trainprof.trace.text import Text

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
# Names of threads, and the halves of ranges, which mean nothing without each other.
_ALWAYS_KEPT = ("M", "B", "E")


def rewrite(stream: BinaryIO, between: tuple[int, int] | None = None) -> Iterator[bytes]:
    """`between` keeps the events that overlap it; it is in nanoseconds on the file's own clock."""
    if is_pickle(stream):
        raise TrainprofError("a memory snapshot has no timeline")
    chunks = Chunks(Text(stream, CHUNK_BYTES))
    counts: Counter[str] = Counter()
    yield b'{"traceEvents":['
    separator = b""
    for chunk in chunks:
        text, events = valid_events(chunk, counts)
        if between and events:
            kept = b",\n".join(itertools.compress(_split(text), _overlapping(events, *between)))
        else:
            kept = text[1:-1].strip()
        if kept:
            # The decoder does not look into the text of keys that it skips.
            yield separator + kept.decode(errors="replace").encode()
            separator = b",\n"
    yield b"]"
    for key, value in top_level(chunks.envelope, counts).items():
        if key != "traceEvents":
            finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
            yield f",\n{json.dumps(key)}:{json.dumps(finite)}".encode()
    yield b"}\n"


def _overlapping(events: list[Event], first: int, last: int) -> list[bool]:
    start, duration = _times([event.ts for event in events], [event.dur for event in events])
    end = start + np.maximum(duration, 0)
    overlaps = (start != NULL) & (start < last) & ((end > first) | (start == first))
    spans_recording = np.array([event.cat == "Trace" for event in events])
    return list((overlaps & ~spans_recording) | np.isin([event.ph for event in events], _ALWAYS_KEPT))


def _times(starts: list[object], durations: list[object]) -> list[np.ndarray]:
    if columns := microseconds(starts, durations):
        return [to_nanoseconds(np.asarray(column)) for column in columns]
    return [np.array([nanoseconds(str(value)) for value in values]) for values in (starts, durations)]
