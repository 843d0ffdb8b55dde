"""What a trace of gloo leaves out: the process group of each collective, and the peer of each send."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist
from torch.profiler import record_function

from tb_trainprof.capture.dynamo import never_compiled
from tb_trainprof.capture.patches import wrapped


def gloo_threads() -> dict[int, str]:
    """The group of each of gloo's worker threads. Empty unless every thread is accounted for.

    A group starts its threads when it is made, and both torch and Linux list theirs in that order.
    """
    if not (dist.is_available() and dist.is_initialized()):
        return {}
    cpu, owners = torch.device("cpu"), []
    for group in list(dist.distributed_c10d._world.pg_map):
        backend = group._get_backend(cpu) if cpu in group._device_types else None
        if isinstance(backend, dist.ProcessGroupGloo):
            owners += [str(group.group_name)] * cast(Any, backend.options)._threads
    threads = []
    for task in Path("/proc/self/task").iterdir() if owners else ():
        with suppress(OSError):  # Another thread has just ended.
            if (task / "comm").read_bytes().strip() == b"pt_gloo_runloop":
                threads.append(int(task.name))
    return dict(zip(threads, owners, strict=True)) if len(threads) == len(owners) else {}


def label_peers() -> AbstractContextManager[None]:
    """Within this block, each send or receive of a CPU tensor has a label with its group and peer."""
    group = dist.ProcessGroup if dist.is_available() else None
    return wrapped(group, ("send", "recv"), lambda _, method: _Labelled(method))


class _Labelled:
    def __init__(self, method: Any) -> None:
        self.method = method

    @never_compiled
    def __get__(self, group: Any, owner: type | None = None) -> Any:
        call = self.method.__get__(group, owner)
        # For a subclass, pybind11 would take any Python function for an override, and call it again.
        return partial(_labelled_call, group, call) if type(group) is dist.ProcessGroup else call


@never_compiled
def _labelled_call(group: Any, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    label: Any = nullcontext()
    with suppress(Exception):  # The call itself says what is wrong with its arguments.
        [tensor], peer, *_ = args
        if tensor.is_cpu:
            label = record_function(f"[group]{group.group_name}: rank {dist.get_global_rank(group, peer)}")
    with label:
        return call(*args, **kwargs)
