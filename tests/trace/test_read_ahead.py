"""A trace gives the same tables whoever decodes it, and whatever happens to the second process."""

import gzip
import time

import psutil
import pytest

from tb_trainprof.errors import NotATraceError
from tb_trainprof.trace import parallel, reader
from tests.build import Builder

STEPS = 1500


@pytest.fixture(params=[bytes, gzip.compress])
def file(request, tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "3")
    monkeypatch.setattr(reader, "_BYTES_PER_HELPER", 100)
    built = Builder()
    for step in range(STEPS):
        built.marker(step, 100 * step, 100 * step + 100).iteration(100 * step)
    (tmp_path / "trace").write_bytes(request.param(built.json()))
    before = psutil.Process().children()
    yield tmp_path / "trace"
    assert set(psutil.Process().children()) <= set(before)


def read(file, **options):
    with file.open("rb") as stream:
        [trace] = reader.read_traces(stream, chunk_bytes=2**14, **options)
    return trace.header, trace.host.rows()


def alone(file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("POLARS_MAX_THREADS", "1")
        return read(file)


def test_the_second_process_decodes_while_this_one_is_busy(file, monkeypatch):
    expected, fractions, pieces = alone(file, monkeypatch), [], []
    decode_all = parallel.decode_all
    monkeypatch.setattr(reader, "PIPE_BYTES", 2**16)
    monkeypatch.setattr(
        reader, "decode_all", lambda given, n: decode_all((pieces.append(p) or p for p in given), n)
    )
    assert read(file, progress=fractions.append, meanwhile=lambda: time.sleep(1.5)) == expected
    assert 0 < sum(isinstance(piece, bytes) for piece in pieces) < len(pieces) - 1
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_reading_starts_again_here_if_that_process_dies(file, monkeypatch):
    expected, before, killed = alone(file, monkeypatch), psutil.Process().children(), []

    def kill(fraction):
        if not killed:
            killed.extend(set(psutil.Process().children()) - set(before))
            for process in killed:
                process.kill()

    monkeypatch.setattr(reader, "PIPE_BYTES", 2**16)
    assert read(file, progress=kill) == expected
    assert killed


def test_a_file_that_is_removed_once_it_is_open_is_still_read(file, monkeypatch):
    expected = alone(file, monkeypatch)
    with file.open("rb") as stream:
        file.unlink()
        [trace] = reader.read_traces(stream)
    assert (trace.header, trace.host.rows()) == expected


def test_its_refusal_reaches_the_caller(file):
    file.write_text('{"other": [%s1]}' % ("1," * 1000))
    with pytest.raises(NotATraceError):
        read(file)
