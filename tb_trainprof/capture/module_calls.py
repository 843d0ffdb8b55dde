"""Sees the calls of every `nn.Module`, with no hook and no change to any module.

Hooks turn off fast paths, travel with copies and make Dynamo compile again. So a descriptor takes the place
of `Module.__call__`. It answers an eager call with a labelled one, and everyone else with the real method.
"""

import dis
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import nn

from tb_trainprof.capture.dynamo import caller_of, is_compiled_function, never_compiled
from tb_trainprof.capture.imports import when_imported

_MODULE_CALL = nn.Module._wrapped_call_impl.__code__

# Unlike record_function these pass the dispatcher by, so no graph that is being traced sees them.
_open_range = torch._C._autograd._record_function_with_args_enter
_close_range = torch._C._autograd._record_function_with_args_exit


class Watcher:
    """It sees eager calls on its own thread, and those that backward makes again. It must not raise."""

    thread: int | None = None

    def follows(self, module: nn.Module) -> bool:
        """Whether to see this module's calls also inside another module, or inside backward."""
        return False

    def on_call(self, module: nn.Module) -> str | None:
        """Returns the label to put around the call, if any."""
        raise NotImplementedError


_watchers: list[Watcher] = []
_installed = ExitStack()


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    if not _watchers:
        interceptor = _Interceptor(nn.Module.__call__)
        _installed.callback(interceptor.step_aside)
        _installed.callback(when_imported("torch._dynamo.callback", interceptor.hide_while_compiling))
        interceptor.step_in()
    watcher.thread = threading.get_ident()
    _watchers.append(watcher)
    try:
        yield
    finally:
        with suppress(ValueError):  # A fork has dropped it.
            _watchers.remove(watcher)
        if not _watchers:
            _installed.close()


class _Interceptor:
    def __init__(self, call: Any) -> None:
        self._call = call

    @never_compiled
    def __get__(self, module: nn.Module | None, owner: type | None = None) -> Any:
        call, caller = self._call.__get__(module, owner), caller_of(sys._getframe())
        if module is None or caller is None or _may_keep_the_method(caller):
            return call
        label = _label(module, caller)
        return call if label is None else partial(_labelled_call, label, call)

    @never_compiled
    def __getattr__(self, name: str) -> Any:
        """Dynamo's guards find us in the class, and check the function's `__code__` and defaults."""
        return getattr(self._call, name)

    def step_in(self, *_: object) -> None:
        _replace_call(self._call, self)

    def step_aside(self, *_: object) -> None:
        _replace_call(self, self._call)

    def hide_while_compiling(self, callbacks: ModuleType) -> None:
        """Dynamo would trace what it finds in the class, and guard on it."""
        handler = callbacks.callback_handler
        for registered, callback in (
            (handler.start_callbacks, self.step_aside),
            (handler.end_callbacks, self.step_in),
        ):
            registered.append(callback)
            _installed.callback(_discard, registered, callback)


def _replace_call(old: object, new: object) -> None:
    if vars(nn.Module)["__call__"] is old:  # FX and others patch it too.
        nn.Module.__call__ = new  # type: ignore[assignment]


def _discard(registered: list[Any], callback: object) -> None:
    with suppress(ValueError):  # torch.compiler.reset() has cleared the list.
        registered.remove(callback)


def _may_keep_the_method(caller: FrameType) -> bool:
    """torch.compile keeps `module.__call__`. A subclass's `super().__call__(x)` is just a call."""
    code = caller.f_code
    return code.co_name != "__call__" and dis.opname[code.co_code[caller.f_lasti]].startswith("LOAD_")


def _label(module: nn.Module, caller: FrameType) -> str | None:
    """Where several have a label, the oldest wins: a user's own `label_modules` is around a recording."""
    in_backward, thread = torch._C._current_graph_task_id() != -1, threading.get_ident()
    label = None
    for watcher in _watchers:  # One may start a recording, whose labels then begin with this very call.
        follows = watcher.follows(module)
        if (follows if in_backward else watcher.thread == thread) and _is_seen(caller, if_nested=follows):
            own = watcher.on_call(module)
            label = label or own
    return label


def _is_seen(frame: FrameType | None, *, if_nested: bool) -> bool:
    """The stack tells an outermost call, so there is no state that an exception could leave behind."""
    while frame is not None:
        code = frame.f_code
        if code is _labelled_call.__code__ or (code is _MODULE_CALL and not if_nested):
            return if_nested
        if is_compiled_function(code):
            return False
        frame = frame.f_back
    return True


@partial(never_compiled, callees_too=False)
def _labelled_call(label: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    opened = _open_range(label)
    try:
        return call(*args, **kwargs)
    finally:
        _close_range(opened)


def _forget() -> None:
    """A DataLoader's worker would go on labelling for as long as it lives."""
    _watchers.clear()
    _installed.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
