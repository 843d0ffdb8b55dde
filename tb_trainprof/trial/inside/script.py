"""The running script, as a change sees it: its models, and the lines that make its parts."""

import functools
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader

import tb_trainprof
from tb_trainprof.capture.dynamo import never_compiled
from tb_trainprof.capture.imports import when_imported
from tb_trainprof.capture.module_calls import Watcher, watching
from tb_trainprof.trial.protocol import Report

_NOT_THE_USERS = ("<", sysconfig.get_path("stdlib"), str(Path(tb_trainprof.__file__).parent))
# A module, its class that takes the framework's options, and a method that making one calls.
_FRAMEWORKS = {
    "transformers.training_args": ("huggingface", "TrainingArguments", "__post_init__"),
    "lightning.pytorch.trainer.trainer": ("lightning", "Trainer", "__init__"),
    "pytorch_lightning.trainer.trainer": ("lightning", "Trainer", "__init__"),
    "accelerate.accelerator": ("accelerate", "Accelerator", "__init__"),
}
_MADE_BY_FRAMEWORKS = ("loader", "optimizer", "ddp", "anomaly")


def before(owner: Any, name: str, act: Callable[[tuple[Any, ...], dict[str, Any]], object]) -> None:
    """From now on `act` sees the arguments of each call first, and may change those given by name."""
    call = getattr(owner, name)

    @functools.wraps(call)
    def act_and_call(*args: Any, **kwargs: Any) -> Any:
        act(args, kwargs)
        return call(*args, **kwargs)

    setattr(owner, name, never_compiled(act_and_call, callees_too=False))


class Script(Watcher):
    def __init__(self, report: Report, scratch: Path, for_good: ExitStack) -> None:
        self.report, self.scratch = report, scratch
        # These get each outermost module that trains, just before its first call.
        self.on_model: list[Callable[[nn.Module], object]] = []
        self._seen: set[int] = set()
        self.first_step = for_good.enter_context(ExitStack())
        self.first_step.enter_context(watching(self))
        before(DataLoader, "__init__", lambda *_: self.note_place("loader"))
        before(torch.optim.Optimizer, "__init__", lambda *_: self.note_place("optimizer"))
        before(nn.parallel.DistributedDataParallel, "__init__", lambda *_: self.note_place("ddp"))
        self._on_import: dict[str, list[Callable[[ModuleType], object]]] = {}
        for module in _FRAMEWORKS:
            self.when_imported(module, self._watch_framework)

    def when_imported(self, name: str, act: Callable[[ModuleType], object]) -> None:
        def act_all(module: ModuleType) -> None:
            for one in self._on_import[name]:
                one(module)

        self._on_import.setdefault(name, []).append(act)
        if len(self._on_import[name]) == 1:
            when_imported(name, act_all)

    def note_place(self, kind: str) -> None:
        """The innermost line of the user's own. What a framework makes for that line has no place."""
        for frame, line in traceback.walk_stack(sys._getframe()):
            file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
            if kind in _MADE_BY_FRAMEWORKS and any(one.startswith(f"{package}.") for one in _FRAMEWORKS):
                return
            if not file.startswith(_NOT_THE_USERS) and "-packages" not in file:
                places = self.report.places.setdefault(kind, [])
                place = f"{Path(file).absolute()}:{line}"
                places += [place] * (place not in places)
                return

    def on_call(self, module: nn.Module) -> None:
        trains = torch.is_grad_enabled() and any(one.requires_grad for one in module.parameters())
        if trains and id(module) not in self._seen:
            self._seen.add(id(module))
            self.note_place("forward")
            for act in self.on_model:
                act(module)

    def _watch_framework(self, module: ModuleType) -> None:
        framework, kind, method = _FRAMEWORKS[module.__name__]

        def note(*_: object) -> None:
            self.note_place(framework)
            self.report.framework = self.report.framework or framework  # Hugging Face's uses Accelerate.

        before(getattr(module, kind), method, note)
