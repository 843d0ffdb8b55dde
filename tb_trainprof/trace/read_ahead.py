"""Reads a long file in a second process, which starts on it while this one is still importing Polars."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from tb_trainprof.errors import WorkerLostError
from tb_trainprof.trace.chunks import Chunks
from tb_trainprof.trace.decode import Decoded, decode
from tb_trainprof.trace.text import Text

# A chunk, which may be decoded already, and the fraction of the file that it ends at.
Piece = tuple[bytes | Decoded, float]


def pieces_of(stream: BinaryIO, chunk_bytes: int) -> Iterator[Piece]:
    text = Text(stream, chunk_bytes)
    chunks = Chunks(text)
    for chunk in chunks:
        yield chunk, min(stream.tell() / text.size, 1.0)
    last = Decoded(envelope=chunks.envelope)
    last.counts["gzip"] = text.broken
    yield last, 1.0


def read_in_worker(job: tuple[str, int], send: Callable[[Piece], None]) -> None:
    """Chunks go out as they are while the receiver keeps up, and decoded while it does not."""
    path, chunk_bytes = job
    try:
        with Path(path).open("rb") as stream, ThreadPoolExecutor(max_workers=1) as sender:
            sending: deque[Future[None]] = deque(maxlen=2)
            for piece, fraction in pieces_of(stream, chunk_bytes):
                if isinstance(piece, bytes) and sending and not sending[0].done():
                    piece = decode(piece)
                sending.append(sender.submit(send, (piece, fraction)))
    except OSError as error:  # The handler may have compressed the file, which the receiver still has open.
        raise WorkerLostError(str(error)) from error
