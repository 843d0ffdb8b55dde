"""Keeps torch.compile from taking our code for the model's."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

_frames: Any = torch._C._dynamo.eval_frame
_CAN_SKIP_CALLEES = hasattr(_frames, "set_code_exec_strategy")  # since torch 2.7


def never_compiled(function: Function, *, callees_too: bool = True) -> Function:
    """Unlike `torch.compiler.disable` this does not import Dynamo. Without `callees_too` it adds no frame."""
    if not _CAN_SKIP_CALLEES:
        _frames.skip_code(function.__code__)
        return cast(Function, _without_dynamo(function)) if callees_too else function
    skip, default = _frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT
    strategy = _frames._FrameExecStrategy(skip, skip if callees_too else default)
    _frames.set_code_exec_strategy(function.__code__, strategy)
    return function


def caller_of(frame: FrameType) -> FrameType | None:
    """For the frame of a `never_compiled` function.

    Read frames only in such a function: it runs the process's audit hooks, and Dynamo would compile those.
    """
    caller = frame.f_back
    return caller if _CAN_SKIP_CALLEES or caller is None else caller.f_back


def is_compiled_function(code: CodeType) -> bool:
    """Whether it is what torch.compile returns. Older versions give it the name that `disable` has too."""
    return code.co_name == "compile_wrapper" or (code.co_name == "_fn" and "cleanups" in code.co_varnames)


def _without_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    set_callback: Any = _frames.set_eval_frame

    def call(*args: Any, **kwargs: Any) -> Any:
        prior = set_callback(None)
        try:
            return function(*args, **kwargs)
        finally:
            set_callback(prior)

    return never_compiled(call, callees_too=False)
