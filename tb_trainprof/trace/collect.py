"""Gathers decoded chunks into one raw table for each kind of event."""

import re
from array import array
from collections import Counter, defaultdict
from functools import cache, cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from tb_trainprof.trace.chunks import Envelope
from tb_trainprof.trace.columns import nulls, table_of
from tb_trainprof.trace.decode import Columns, Decoded, TrackKey
from tb_trainprof.trace.numbers import LARGEST_US, Column
from tb_trainprof.trace.schema import COLUMNS, NULL

# By an array's type code.
_MISSING: dict[str, Any] = {"I": 0, "q": NULL, "d": np.nan, "B": 0}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
# A path such as C:\new\train.py is valid JSON by accident.
_ESCAPED_PATH = re.compile(r"\A[^(]*[\b\f\n\r\t][^(]*\.py(?=\(\d+\))")
_BACKSLASHES = str.maketrans({"\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


class _Rows:
    """Columns that grow. One that only some chunks have is filled up for the others."""

    def __init__(self) -> None:
        self.columns: Columns = {}
        self.count = 0

    def extend(self, columns: Columns) -> None:
        for name, values in columns.items():
            if name not in self.columns:
                self.columns[name] = array(values.typecode)
            self._filled(name).extend(values)
        self.count += len(columns["track"])

    def _filled(self, name: str) -> Column:
        column = self.columns[name]
        if len(column) < self.count:
            column.extend(array(column.typecode, [_MISSING[column.typecode]]) * (self.count - len(column)))
        return column

    def pop(self, name: str) -> NDArray[Any]:
        self._filled(name)
        return np.asarray(self.columns.pop(name))


class Collector:
    def __init__(self) -> None:
        self.envelope = Envelope()
        self.tracks: dict[TrackKey, int] = {}
        self.thread_names: dict[TrackKey, str] = {}
        self.process_names: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._texts: dict[str | None, int] = {None: 0}
        self._known: dict[Any, int] = {}
        self._rows: defaultdict[tuple[str, str], _Rows] = defaultdict(_Rows)

    def add(self, chunk: Decoded) -> None:
        known = self._known
        texts = np.array([known.get(text) or self._text_number(text) for text in chunk.texts], np.uint32)
        plain = map(_plain_track, chunk.tracks)
        tracks = np.array([self.tracks.setdefault(key, len(self.tracks)) for key in plain], np.uint32)
        for key, columns in chunk.tables.items():
            for name, values in columns.items():
                if values.typecode == "I":
                    numbers = np.frombuffer(values, np.uint32)
                    numbers[:] = (tracks if name == "track" else texts).take(numbers)
            self._rows[key].extend(columns)
        self.thread_names |= {_plain_track(key): name for key, name in chunk.thread_names.items()}
        self.process_names |= chunk.process_names
        self.counts.update(chunk.counts)
        self.envelope = chunk.envelope or self.envelope

    def take(self, *kinds: str) -> pl.DataFrame:
        """All events of these kinds, with `kind`, `category`, and every column that one of them can have.

        Text is an Enum in alphabetical order, a fraction of the size of strings while tables are sorted.
        """
        texts = self._enumerated
        types: dict[str, Any] = {
            "track": pl.Int32,
            "start": int,
            "duration": int,
            "name": str,
            "kind": str,
            "category": str,
        }
        types |= {name: type_ for kind in kinds for name, type_ in COLUMNS.get(kind, {}).items()}
        keys = sorted(key for key in self._rows if key[0] in kinds)
        parts = [self._rows.pop(key) for key in keys]
        counts = [part.count for part in parts]
        arrays = _joined(parts)
        for name, of_parts in zip(("kind", "category"), zip(*keys, strict=True), strict=False):
            arrays[name] = np.array([self._texts[text] for text in of_parts], np.uint32).repeat(counts)
        columns = {name: _series(name, arrays.pop(name), texts) for name in list(arrays)}
        null = cache(lambda type_: _nulls(type_, sum(counts), texts))
        absent = {name: null(type_) for name, type_ in types.items() if name not in columns}
        return table_of(types | columns | absent)

    @cached_property
    def _enumerated(self) -> pl.Series:
        for text in (*COLUMNS, *(text for key in self._rows for text in key)):
            self._texts.setdefault(text, len(self._texts))
        texts = pl.Series(list(self._texts), dtype=pl.String)
        return texts.cast(pl.Enum(texts.drop_nulls().sort()))

    def _text_number(self, text: Any) -> int:
        number = self._texts.setdefault(_plain_text(text), len(self._texts))
        if not (isinstance(text, str) and " at 0x" in text):  # these never stop being new
            self._known[text] = number
        return number


def to_nanoseconds(micros: NDArray[np.float64]) -> NDArray[np.int64]:
    """The whole and the fractional part are converted apart, which is exact."""
    unknown = ~(np.abs(micros) < LARGEST_US)
    micros[unknown] = 0
    whole = np.floor(micros)
    micros -= whole
    micros *= 1000
    nanos = whole.astype(np.int64)
    nanos *= 1000
    nanos += np.rint(micros, out=micros).astype(np.int64)
    nanos[unknown] = NULL
    return nanos


def _joined(parts: list[_Rows]) -> dict[str, NDArray[Any]]:
    arrays = {}
    for name, code in {name: one.typecode for part in parts for name, one in part.columns.items()}.items():
        pieces = [
            part.pop(name) if name in part.columns else np.full(part.count, _MISSING[code], code)
            for part in parts
        ]
        arrays[name] = np.concatenate(pieces)
    for name in ("start", "duration"):
        if f"{name}_us" in arrays:
            nanos = to_nanoseconds(arrays.pop(f"{name}_us"))
            arrays[name] = np.maximum(arrays[name], nanos) if name in arrays else nanos  # One is NULL.
    return arrays


def _series(name: str, values: NDArray[Any], texts: pl.Series) -> pl.Series:
    if name in ("track", "begins"):
        return pl.Series(values.view(np.int32 if name == "track" else bool))
    if values.dtype == np.uint32:
        return texts[values]
    absent = values == NULL if values.dtype == np.int64 else ~np.isfinite(values)
    return pl.Series(values).set(pl.Series(absent), None) if absent.any() else pl.Series(values)


def _nulls(type_: Any, count: int, texts: pl.Series) -> pl.Series:
    if type_ in (str, msgspec.Raw):
        return texts.new_from_index(0, count)
    return nulls({int: pl.Int64, float: pl.Float64}.get(type_, type_), count)


def _plain_text(text: Any) -> str | None:
    if isinstance(text, bytes):  # JSON, whose layout must not matter
        return None if text == b"null" else msgspec.json.format(text, indent=-1).decode(errors="replace")
    if text is None:
        return None
    name = _ADDRESS.sub("", str(text))
    if name.isprintable():
        return name
    return _ESCAPED_PATH.sub(lambda path: path.group().translate(_BACKSLASHES), name)


def _plain_track(key: TrackKey) -> TrackKey:
    """In old traces one thread is 7, "7" and "stream 7"."""
    pid, tid, rank = key
    return str(pid), str(tid).removeprefix("stream ").strip(), rank
