"""Reads a trace file into tables, a chunk at a time."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, BinaryIO

from tb_trainprof.errors import TrainprofError, WorkerLostError
from tb_trainprof.runtime.process import WorkerProcess
from tb_trainprof.trace.chunks import CHUNK_BYTES
from tb_trainprof.trace.decode import Decoded
from tb_trainprof.trace.packing import SIGNATURE_BYTES, explain_packing, packing_of
from tb_trainprof.trace.parallel import PIPE_BYTES, decode_all
from tb_trainprof.trace.read_ahead import Piece, pieces_of
from tb_trainprof.trace.sniff import first_bytes, is_pickle
from tb_trainprof.trace.text import Text

if TYPE_CHECKING:
    from tb_trainprof.trace.tables import Trace

Progress = Callable[[float], None]

# A process takes as long to start as this much takes to decode. Beyond three, reading is the limit.
_BYTES_PER_HELPER = 16 * 2**20
_MOST_HELPERS = 3


def read_traces(
    stream: BinaryIO,
    progress: Progress | None = None,
    chunk_bytes: int = CHUNK_BYTES,
    meanwhile: Callable[[], object] = lambda: None,
) -> "list[Trace]":
    """One trace for each process in the file. `progress` gets the fraction that has been read.

    `meanwhile` is for work that can be done while another process reads ahead, such as imports.
    """
    if packing := packing_of(first_bytes(stream, SIGNATURE_BYTES)):
        raise TrainprofError(explain_packing(packing))
    if is_pickle(stream):
        from tb_trainprof.trace.snapshot.reader import read_snapshot

        return [read_snapshot(Text(stream, CHUNK_BYTES))]
    helpers = min(Text(stream, chunk_bytes).expected_size // _BYTES_PER_HELPER, _cores() - 1, _MOST_HELPERS)
    if helpers and isinstance(getattr(stream, "raw", None), io.FileIO):
        with (
            suppress(OSError, WorkerLostError),
            closing(WorkerProcess(threads=1, niceness=0, pipe_bytes=PIPE_BYTES)) as process,
        ):
            process.send("tb_trainprof.trace.read_ahead:read_in_worker", (stream.name, chunk_bytes))
            meanwhile()
            return _traces(process.updates(), helpers - 1, progress)
    return _traces(pieces_of(stream, chunk_bytes), helpers, progress)


def _cores() -> int:
    """As many as Polars will use, without importing it."""
    limit = os.environ.get("POLARS_MAX_THREADS", "")
    if limit.isdecimal():
        return max(int(limit), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _traces(pieces: Iterable[Piece], helpers: int, progress: Progress | None) -> "list[Trace]":
    from tb_trainprof.trace.assemble import assemble
    from tb_trainprof.trace.collect import Collector

    def chunks() -> Iterator[bytes | Decoded]:
        for chunk, fraction in pieces:
            yield chunk
            if progress:
                progress(fraction)

    collector = Collector()
    for decoded in decode_all(chunks(), helpers):
        collector.add(decoded)
    return assemble(collector)
