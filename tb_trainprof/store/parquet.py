"""A trace's event tables as Parquet files in the cache."""

import io
import zlib
from contextlib import suppress

import msgspec
import polars as pl

from tb_trainprof.store import cache, files
from tb_trainprof.store.discovery import TraceFile
from tb_trainprof.store.manifest import (
    MANIFEST_NAME,
    TABLES_FORMAT,
    Manifest,
    StoredTable,
    StoredTrace,
    table_path,
    valid_manifests,
)
from tb_trainprof.trace.tables import TABLES, Header, Trace


def save_traces(folder: str, file: TraceFile, traces: list[Trace]) -> None:
    files.make_folder(folder)
    stored = [
        StoredTrace(
            msgspec.Raw(msgspec.json.encode(trace.header)),
            {name: _save_table(table_path(folder, index, name), getattr(trace, name)) for name in TABLES},
        )
        for index, trace in enumerate(traces)
    ]
    manifest = Manifest(TABLES_FORMAT, cache.tables_key(file), stored)
    files.write(files.join(folder, MANIFEST_NAME), msgspec.json.encode(manifest))


def _save_table(path: str, table: pl.DataFrame) -> StoredTable:
    buffer = io.BytesIO()
    # A clone shares the data, but not the handle that the analysis is using on the other thread.
    table.clone().write_parquet(buffer, compression="lz4", statistics=False)
    content = buffer.getbuffer()
    files.write(path, content)
    return StoredTable(len(content), zlib.crc32(content))


def load_traces(file: TraceFile) -> list[Trace] | None:
    for folder, manifest in valid_manifests(file):
        with suppress(OSError, KeyError, ValueError, msgspec.DecodeError, pl.exceptions.PolarsError):
            return [
                Trace(
                    header=msgspec.json.decode(trace.header, type=Header),
                    **{
                        name: _load_table(table_path(folder, index, name), trace.tables[name])
                        for name in TABLES
                    },
                )
                for index, trace in enumerate(manifest.traces)
            ]
    return None


def _load_table(path: str, stored: StoredTable) -> pl.DataFrame:
    content = files.read(path)
    # Parquet does not notice a changed byte, nor a table that another process wrote for a newer trace.
    if zlib.crc32(content) != stored.crc32:
        raise ValueError(f"{path} is not the table that the manifest lists")
    return pl.read_parquet(io.BytesIO(content)).rechunk()
