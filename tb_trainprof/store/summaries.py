"""A trace's summaries, one for each rank in the file. Reading stored ones imports no Polars."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import msgspec

from tb_trainprof.facts import Facts
from tb_trainprof.store import cache, files, layout
from tb_trainprof.store.discovery import TraceFile
from tb_trainprof.summary import SUMMARY_FORMAT, TraceSummary

_CACHED_NAME = "summary.json"
_READING_SHARE = 0.8  # of the progress bar; the analysis takes the rest


class SummaryFile(msgspec.Struct):
    format: int
    key: cache.SummaryKey
    facts: Facts | None  # as they were when the summaries were made
    traces: list[TraceSummary]


def stored_summaries(file: TraceFile) -> list[TraceSummary] | None:
    """The handler's summaries or the cache's, if they are up to date. The trace is not opened."""
    found = find_stored(file)
    return found[1].traces if found else None


def find_stored(file: TraceFile) -> tuple[str, SummaryFile] | None:
    """The path and the content of a summary file that is up to date."""
    wanted = (SUMMARY_FORMAT, cache.summary_key(file), cache.load_facts(file))
    cached = [files.join(folder, _CACHED_NAME) for folder in layout.cache_folders(file.path)]
    for path in (layout.side_file(file.path, layout.SUMMARY_SUFFIX), *cached):
        stored = cache.load(path, SummaryFile)
        # Only local files have fractions of a second. No upload keeps a time, so then the size has to do.
        if stored and files.is_remote(path) and stored.key.mtime_ns % 10**9:
            stored.key = msgspec.structs.replace(stored.key, mtime_ns=file.mtime_ns)
        if stored and stored.traces and (stored.format, stored.key, stored.facts) == wanted:
            return path, msgspec.structs.replace(stored, traces=_locate(stored.traces, file))
    return None


def summaries_without_traces(root: str) -> list[TraceSummary]:
    """What `keep_traces=False` leaves, for a root in which no trace was found."""
    listing = files.walk(root, leave_root=True, reuse=True)
    paths = sorted(info.path for info in listing if info.path.endswith(layout.SUMMARY_SUFFIX))
    run_of = layout.run_namer(root)
    summaries: list[TraceSummary] = []
    loaded = files.for_each(lambda path: cache.load(path, SummaryFile), paths, near=root)
    for path, stored in zip(paths, loaded, strict=True):
        if stored and stored.format == SUMMARY_FORMAT:
            gone = layout.printable(path.removesuffix(layout.SUMMARY_SUFFIX) + layout.TRACE_SUFFIX)
            summaries += (msgspec.structs.replace(one, path=gone, run=run_of(path)) for one in stored.traces)
    return summaries


def fetch_summaries(found: Sequence[TraceFile]) -> None:
    """Brings remote summaries into the local cache concurrently, for a caller that reads them one by one."""
    if found and files.is_remote(found[0].path):
        files.for_each(lambda file: bool(find_stored(file)), found, near=found[0].path)


def summarize_file(file: TraceFile, progress: Callable[[float], None] | None = None) -> list[TraceSummary]:
    """The stored summaries, or else new ones, which are stored."""
    if summaries := stored_summaries(file):
        return summaries
    fresh = _compute(file, progress)
    save_in_cache(file, fresh)
    return fresh.traces


def write_summary_beside(file: TraceFile) -> list[TraceSummary]:
    """The handler's way: this summary outlives the cache."""
    fresh = _compute(file, None)
    save_beside(file, fresh)
    return fresh.traces


def summarize_without_tables(file: TraceFile) -> SummaryFile:
    """For many traces: few of them will ever be opened, and tables take as much room as a trace."""
    return _compute(file, None, keep_tables=False)


def save_beside(file: TraceFile, summary: SummaryFile) -> None:
    files.write(layout.side_file(file.path, layout.SUMMARY_SUFFIX), msgspec.json.encode(summary))


def save_in_cache(file: TraceFile, summary: SummaryFile) -> None:
    content = msgspec.json.encode(summary)
    cache.save(file, lambda folder: files.write(files.join(folder, _CACHED_NAME), content))


def _compute(
    file: TraceFile, progress: Callable[[float], None] | None, keep_tables: bool = True
) -> SummaryFile:
    from tb_trainprof.store.tables import open_traces

    facts = cache.load_facts(file)
    on_read = (lambda fraction: progress(fraction * _READING_SHARE)) if progress else None
    import_analysis = partial(import_module, "tb_trainprof.advice.summarize")
    with open_traces(file, on_read, keep=keep_tables, meanwhile=import_analysis) as traces:
        from tb_trainprof.advice.summarize import summarize
        from tb_trainprof.step.analysis import Analysis

        summaries = [summarize(Analysis(trace, facts)) for trace in traces]
    return SummaryFile(SUMMARY_FORMAT, cache.summary_key(file), facts, _locate(summaries, file))


def _locate(summaries: list[TraceSummary], file: TraceFile) -> list[TraceSummary]:
    """A folder can be moved, and a run's name depends on the root, so these are set on every read."""
    path = layout.printable(file.path)
    return [msgspec.structs.replace(one, path=path, run=file.run, worker=file.worker) for one in summaries]
