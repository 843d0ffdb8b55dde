import itertools
import time

import psutil
import pytest

from tb_trainprof.errors import TrainprofError
from tb_trainprof.trace import parallel

EVENT = (
    b'{"ph": "X", "cat": "cpu_op", "name": "a", "pid": 1, "tid": 1, "ts": %d, "dur": 1, "args": {"a": %b}},'
)


def chunks_once_shared(monkeypatch, last_value, then):
    """Chunks that go on until the other process has had some, and a last one after that."""
    shared = []
    submit = parallel._Decoder.submit
    monkeypatch.setattr(parallel._Decoder, "submit", lambda *args: shared.append(args[0]) or submit(*args))
    for number in itertools.count():
        if len(shared) == 6:
            then(shared[0])
        if len(shared) >= 6:
            time.sleep(0.05)
            yield from (EVENT % (number + extra, last_value) for extra in range(5))
            return
        time.sleep(0.005)
        yield EVENT % (number, b"1")


def starts(chunks):
    return [int(d.tables["operator", "cpu_op"]["start_us"][0]) for d in parallel.decode_all(chunks, 1)]


@pytest.mark.parametrize("killed", [False, True])
def test_chunks_come_back_in_order_whatever_happens_to_the_process(monkeypatch, killed):
    before = psutil.Process().children()
    decoded_here, decode = [], parallel.decode
    monkeypatch.setattr(parallel, "decode", lambda chunk: decoded_here.append(chunk) or decode(chunk))

    def then(decoder):
        if killed:
            decoder._process.kill("")

    found = starts(chunks_once_shared(monkeypatch, b"inf", then))
    assert killed or len(decoded_here) <= len(found) - 5
    assert found == list(range(len(found))) and len(found) >= 10
    assert set(psutil.Process().children()) <= set(before)


def test_a_refusal_in_the_process_reaches_the_caller(monkeypatch):
    with pytest.raises(TrainprofError, match="nest"):
        starts(chunks_once_shared(monkeypatch, b"[" * 100_000, lambda decoder: None))
