"""A trace's event tables: from the Parquet cache, or else from the trace, which fills the cache.

Polars is imported only once the trace is being read, so that the two overlap.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from tb_trainprof.errors import TrainprofError, explain
from tb_trainprof.store import archives, cache, files
from tb_trainprof.store.discovery import TraceFile
from tb_trainprof.store.drivers import RemoteError
from tb_trainprof.store.manifest import has_tables
from tb_trainprof.trace.reader import Progress, read_traces

if TYPE_CHECKING:
    from tb_trainprof.step.analysis import Analysis
    from tb_trainprof.trace.tables import Trace

_NO_TRACE_INSIDE = "the archive holds no trace. An archive inside it is not opened"


def open_analyses(file: TraceFile, progress: Progress | None = None) -> "list[Analysis]":
    """One analysis for each rank in the file."""
    with open_traces(file, progress) as traces:
        from tb_trainprof.step.analysis import Analysis

        facts = cache.load_facts(file)
        return [Analysis(trace, facts) for trace in traces]


@contextmanager
def open_traces(
    file: TraceFile,
    progress: Progress | None = None,
    *,
    keep: bool = True,
    meanwhile: Callable[[], object] = lambda: None,
) -> "Iterator[list[Trace]]":
    """If the trace had to be read, the cache is written on another thread while the block runs."""
    traces = None if has_tables(file) else _parse(file, progress, meanwhile)
    from tb_trainprof.store.parquet import load_traces, save_traces

    if traces is None and (cached := load_traces(file)):
        yield cached
        return
    read = traces or _parse(file, progress, meanwhile)
    if not keep:
        yield read
        return
    with ThreadPoolExecutor(max_workers=1) as thread:
        saving = thread.submit(cache.save, file, lambda folder: save_traces(folder, file, read))
        yield read
        saving.result()


def _parse(file: TraceFile, progress: Progress | None, meanwhile: Callable[[], object]) -> "list[Trace]":
    try:
        if archives.is_archive(file.info):
            raise TrainprofError(archives.unpack(file.info) or _NO_TRACE_INSIDE)
        archives.unpack_around(file.path)
        with _open(file.path) as stream:
            return read_traces(stream, progress, meanwhile=meanwhile)
    except RemoteError:
        raise
    except OSError as error:
        raise TrainprofError(f"{file.name}: {explain(error)}") from error
    except TrainprofError as error:
        raise type(error)(f"{file.name}: {error}") from error


def _open(path: str) -> BinaryIO:
    try:
        return files.open_stream(path)
    except FileNotFoundError:
        return files.open_stream(f"{path}.gz")  # The handler has compressed it since it was found.
