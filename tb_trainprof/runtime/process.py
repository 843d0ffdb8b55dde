"""One worker process, watched from outside. It is a fresh interpreter: the user's script is not imported.

loky and Pebble start theirs through multiprocessing, which refuses to do so in a daemonic process.
"""

import os
import pickle
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tb_trainprof.errors import TrainprofError, WorkerLostError
from tb_trainprof.runtime.python import python_running
from tb_trainprof.units import format_bytes

_WATCH_EVERY_S = 0.05
_BOOT = (
    "import sys; sys.path.append({root!r}); from tb_trainprof.runtime.serve import serve; serve({niceness})"
)

# A DataLoader that forked while a worker is starting would keep the worker's ends of the pipes open for ever.
_starting = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
    )


def _setting(name: str, default: float) -> float:
    text = os.environ.get(name)
    if not text:
        return default
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise TrainprofError(f"{name} must be a positive number, not {text!r}")


def _memory_limit() -> int:
    import psutil  # Here and below, because a reader's first process should start without delay.

    return int(_setting("TRAINPROF_WORKER_MEMORY_MB", psutil.virtual_memory().total / 2**20 / 2) * 2**20)


@dataclass(frozen=True)
class Budget:
    """What one worker may use."""

    # Resident size: Polars reserves far more address space than it uses.
    memory_bytes: int = field(default_factory=_memory_limit)
    seconds_per_call: float = field(default_factory=lambda: _setting("TRAINPROF_WORKER_SECONDS", 1800))
    threads: int = 4
    niceness: int = 5


class WorkerProcess:
    def __init__(self, *, threads: int, niceness: int, pipe_bytes: int = -1) -> None:
        self._killed_because: str | None = None
        threads = min(threads, os.cpu_count() or 1)
        boot = _BOOT.format(root=str(Path(__file__).parents[2]), niceness=niceness)
        with _starting:
            self._process = subprocess.Popen(
                python_running(boot),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pipesize=pipe_bytes,
                env={**os.environ, "POLARS_MAX_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent.
            )
        assert self._process.stdin and self._process.stdout
        self._calls, self._replies = self._process.stdin, self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: str, argument: object, progress: Callable[[float], None], budget: Budget) -> Any:
        """Sends and receives, and kills the process if it passes the budget."""
        finished = threading.Event()
        threading.Thread(target=self._watch, args=(budget, finished), daemon=True).start()
        try:
            self.send(function, argument)
            return self.receive(progress)
        finally:
            finished.set()

    def send(self, function: str, argument: object) -> None:
        """Asks for `function(argument, progress)`, named as "module:name". Calls are answered in order."""
        call = pickle.dumps((function, argument))
        with suppress(OSError, ValueError):  # The process is gone, and `receive` says why.
            self._calls.write(call)
            self._calls.flush()

    def receive(self, progress: Callable[[float], None] = lambda fraction: None) -> Any:
        """The result of the oldest call. Every failure is a TrainprofError."""
        while (reply := self._reply())[0] == "progress":
            progress(reply[1])
        return reply[1]

    def updates(self) -> Iterator[Any]:
        """All that the oldest call passes to its `progress`, as it comes. The process is closed after it."""
        while (reply := self._reply())[0] == "progress":
            yield reply[1]
        self.close()

    def _reply(self) -> tuple[str, Any]:
        try:
            kind, value = pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            cause = self._cause_of_death()
            raise (TrainprofError if self._killed_because else WorkerLostError)(cause) from error
        if kind == "error":
            raise value
        return kind, value

    def kill(self, because: str) -> None:
        self._killed_because = because
        self._process.kill()

    def close(self) -> None:
        self._process.kill()  # Between calls it holds nothing that could be lost.
        self._process.wait()
        self._replies.close()
        with suppress(OSError):
            self._calls.close()

    def _watch(self, budget: Budget, finished: threading.Event) -> None:
        import psutil

        memory, seconds = budget.memory_bytes, budget.seconds_per_call
        deadline = time.monotonic() + seconds
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            while not finished.wait(_WATCH_EVERY_S):
                if process.memory_info().rss > memory:
                    self.kill(f"needed over {format_bytes(memory)} of memory (TRAINPROF_WORKER_MEMORY_MB)")
                elif time.monotonic() > deadline:
                    self.kill(f"took over {seconds:g} s (TRAINPROF_WORKER_SECONDS)")

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        self.close()
        status = self._process.returncode
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return f"the worker process {self._killed_because or ending}"
