"""Joins a trial once the script imports torch, which must follow its settings, such as OMP_NUM_THREADS."""

import os
import threading
import time
from contextlib import ExitStack, suppress
from types import ModuleType

import msgspec
import psutil

from tb_trainprof.capture.imports import when_imported
from tb_trainprof.trial.protocol import ORDER_VARIABLE, Order

_for_good = ExitStack()


def enter() -> None:
    order = msgspec.json.decode(os.environ[ORDER_VARIABLE], type=Order)

    def join(_: ModuleType) -> None:
        from tb_trainprof.trial.inside.stopwatch import Stopwatch

        threading.Thread(target=_end_with, args=[psutil.Process(order.parent)], daemon=True).start()
        Stopwatch(order, _for_good)

    when_imported("torch", join)


def _end_with(parent: psutil.Process) -> None:
    """A parent that is killed cannot end its launch."""
    with suppress(psutil.NoSuchProcess):
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)
