"""What can be seen of an unchanged script: its updates, backward passes and DataLoader fetches."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from traceback import walk_stack
from typing import Any, Protocol

import torch
from torch.optim import Optimizer
from torch.utils.data.dataloader import _BaseDataLoaderIter

from tb_trainprof.capture.dynamo import caller_of, never_compiled
from tb_trainprof.capture.graphs import is_capturing_graph
from tb_trainprof.capture.log import OnceOnly
from tb_trainprof.errors import explain


class Listener(Protocol):
    def on_new_optimizer(self) -> None: ...
    def on_update(self, optimizer: Optimizer) -> None: ...
    def on_backward(self, outputs: Sequence[Any]) -> None: ...
    def on_fetch(self, loader: object) -> None: ...


_PID, _warn = os.getpid(), OnceOnly().warn


def listen(listener: Listener) -> None:
    """For good. It hears of this process's main thread, outside compilation, graph capture and backward."""
    _wrap_updates(listener)
    _wrap_backward(listener)
    _wrap_fetches(listener)


@never_compiled
def tell(event: Callable[..., None], *arguments: object) -> None:
    is_ours = os.getpid() == _PID and threading.current_thread() is threading.main_thread()
    in_backward = torch._C._current_graph_task_id() != -1
    if (
        is_ours
        and not in_backward
        and torch._guards.TracingContext.try_get() is None
        and not is_capturing_graph()
    ):
        try:
            event(*arguments)
        except Exception as error:
            _warn("step", f"a step could not be profiled: {explain(error)}.")


def _wrap_updates(listener: Listener) -> None:
    """torch's post-hooks run inside the update's range, where no step may end. This wraps the range."""
    with_range, patch_step = Optimizer.profile_hook_step, Optimizer._patch_step_function

    def wrap(step: Callable[..., Any]) -> Callable[..., Any]:
        update = with_range(step)

        @functools.wraps(update)
        def update_and_tell(*args: Any, **kwargs: Any) -> Any:
            result = update(*args, **kwargs)
            if not torch.compiler.is_compiling():
                _after_update(listener, args[0])
            return result

        return update_and_tell

    def patch_and_tell(optimizer: Optimizer) -> None:
        patch_step(optimizer)
        tell(listener.on_new_optimizer)

    Optimizer.profile_hook_step = staticmethod(wrap)  # type: ignore[method-assign,assignment]
    Optimizer._patch_step_function = patch_and_tell  # type: ignore[method-assign,assignment]


@never_compiled
def _after_update(listener: Listener, optimizer: Optimizer) -> None:
    update, *outer = (frame.f_code for frame, _ in walk_stack(caller_of(sys._getframe())))
    if update not in outer:  # Otherwise it is part of another optimizer's update.
        tell(listener.on_update, optimizer)


def _wrap_backward(listener: Listener) -> None:
    """`backward` and `grad` both go through this function, which Dynamo does not know by name."""
    autograd: Any = torch.autograd
    run = autograd._engine_run_backward

    def run_and_tell(outputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        result = run(outputs, *args, **kwargs)
        tell(listener.on_backward, outputs)
        return result

    autograd._engine_run_backward = never_compiled(run_and_tell, callees_too=False)


def _wrap_fetches(listener: Listener) -> None:
    fetch = _BaseDataLoaderIter.__next__

    def tell_and_fetch(iterator: _BaseDataLoaderIter) -> Any:
        tell(listener.on_fetch, iterator._index_sampler)  # The loader's iterators share only its parts.
        return fetch(iterator)

    _BaseDataLoaderIter.__next__ = never_compiled(tell_and_fetch, callees_too=False)  # type: ignore[method-assign,assignment]
