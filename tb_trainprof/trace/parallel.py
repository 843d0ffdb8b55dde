"""Shares the decoding of a long trace with other processes, because it holds the GIL."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from tb_trainprof.errors import TrainprofError
from tb_trainprof.runtime.process import WorkerProcess
from tb_trainprof.trace.decode import Decoded, decode

# A process that falls asleep between chunks gains nothing, so the next ones wait in its pipe.
_IN_FLIGHT = 3
PIPE_BYTES = 2**20
_MOST_WAITING = 32


def decode_all(chunks: Iterable[bytes | Decoded], helpers: int) -> Iterator[Decoded]:
    """In order. A chunk goes to a process that has room for it, and else is decoded here."""
    waiting: deque[Future[Decoded] | Decoded] = deque()
    with ExitStack() as stack:
        processes = []
        with suppress(OSError):
            processes += [stack.enter_context(closing(_Decoder())) for _ in range(helpers)]
        for chunk in chunks:
            free = next((process for process in processes if process.has_room()), None)
            if isinstance(chunk, Decoded):
                waiting.append(chunk)
            else:
                waiting.append(free.submit(chunk) if free else decode(chunk))
            while waiting and (len(waiting) > _MOST_WAITING or _is_done(waiting[0])):
                yield _result(waiting.popleft())
        yield from map(_result, waiting)


def _is_done(job: Future[Decoded] | Decoded) -> bool:
    return not isinstance(job, Future) or job.done()


def _result(job: Future[Decoded] | Decoded) -> Decoded:
    return job.result() if isinstance(job, Future) else job


class _Decoder:
    """A worker process with several chunks under way. What it fails at is decoded here."""

    def __init__(self) -> None:
        self._process = WorkerProcess(threads=1, niceness=0, pipe_bytes=PIPE_BYTES)
        self._failed = False
        self._reader = ThreadPoolExecutor(max_workers=1)
        self._answers: deque[Future[Decoded]] = deque(maxlen=_IN_FLIGHT)
        self.submit(b"")  # The first answer says that the process is ready.

    def has_room(self) -> bool:
        return not self._failed and self._answers[0].done()

    def submit(self, chunk: bytes) -> Future[Decoded]:
        self._process.send(f"{__name__}:decode_in_worker", chunk)
        self._answers.append(self._reader.submit(self._receive, chunk))
        return self._answers[-1]

    def close(self) -> None:
        self._process.kill("was stopped")
        self._reader.shutdown(cancel_futures=True)
        self._process.close()

    def _receive(self, chunk: bytes) -> Decoded:
        try:
            decoded: Decoded = self._process.receive()
        except TrainprofError:  # If the chunk was the cause, its error is raised here.
            self._failed = True
            decoded = decode(chunk)
        return decoded


def decode_in_worker(chunk: bytes, progress: object) -> Decoded:
    return decode(chunk)
