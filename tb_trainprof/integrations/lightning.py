"""`TrainProfProfiler`: for Lightning's `Trainer(profiler=...)`.

With no base class, one class serves `lightning` and `pytorch_lightning`. LightningCLI asks for their
`Profiler`, so it is registered as a virtual subclass of each.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from math import inf
from typing import Any

from tb_trainprof.capture.config import ProfilerConfig
from tb_trainprof.capture.imports import when_imported
from tb_trainprof.capture.profiler.profiler import TrainingProfiler
from tb_trainprof.capture.tools.timer import ActionTimer
from tb_trainprof.integrations.adapter import merged_config, started_profiler, stop_profiler
from tb_trainprof.store import files

_EPOCH = "run_training_epoch"
# By stage: what its hooks call it, and the action that fetches its batches.
_LOOPS = {
    "fit": ("train", "train_dataloader_next"),
    "validate": ("validation", "val_next"),
    "test": ("test", "test_next"),
    "predict": ("predict", "predict_next"),
}
_VALIDATION_STARTS = ("val_dataloader", "on_validation_model_eval", "on_validation_start")
_SAVES = ("save_checkpoint", "on_save_checkpoint")  # Before Lightning 2.3 only the hook is timed.


class TrainProfProfiler:
    """Records whole batches and times every hook, with a schedule and a folder for each stage.

    Args:
        output_dir: By default the logger's folder.
        config: A `ProfilerConfig` or a mapping. Its fields can also be given as keywords.
        trace: False leaves only the hook timings.
        extended: The form of the hook report; see `ActionTimer.report`.
        log_report: Send the hook report to the log, not to a file.
    """

    def __init__(
        self,
        output_dir: str | os.PathLike[str] | None = None,
        *,
        config: ProfilerConfig | Mapping[str, Any] | None = None,
        trace: bool = True,
        extended: bool = True,
        log_report: bool = False,
        **options: Any,
    ) -> None:
        self.config = merged_config(output_dir, config, options)
        self.summary: str | None = None  # of the latest stage
        self.timer = ActionTimer()  # of the latest stage
        self._trace, self._extended, self._log_report = trace, extended, log_report
        self._lightning_module: Any = None  # The trainer sets this before `setup`.
        self._stage: _Stage | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "summary": None, "_lightning_module": None, "_stage": None}

    def setup(self, stage: str, local_rank: int | None = None, log_dir: str | None = None) -> None:
        self.teardown()
        module, name = self._lightning_module, getattr(stage, "value", stage)
        if module is None or not self.config.enabled:
            return
        if self.config.ranks is None or module.trainer.global_rank in self.config.ranks:
            folder = files.join(os.fspath(self.config.output_dir or log_dir or "."), name)
            self._stage = _Stage(name, folder, module, self.config if self._trace else None)
            self.timer = self._stage.timer

    def start(self, action_name: str) -> None:
        if self._stage is not None:
            self._stage.start(action_name)

    def stop(self, action_name: str) -> None:
        if self._stage is not None and (error := self._stage.stop(action_name)):
            self._finish(error)  # After an exception the trainer calls neither `describe` nor `teardown`.

    @contextmanager
    def profile(self, action_name: str) -> Iterator[str]:
        self.start(action_name)
        try:
            yield action_name
        finally:
            self.stop(action_name)

    def describe(self) -> None:
        self._finish(None)

    def teardown(self, stage: str | None = None) -> None:
        self._finish(None)

    def _finish(self, error: BaseException | None) -> None:
        stage, self._stage = self._stage, None
        if stage is not None:
            self.summary = stage.finish(error)
            parts = (self.config.run_id, "action_times", stage.rank_name)
            path = files.join(stage.folder, "_".join(filter(None, parts)) + ".txt")
            to_log = self._log_report or files.is_remote(path)  # The training process calls no server.
            stage.timer.write(None if to_log else path, extended=self._extended, stage=stage.name)


for _package in ("lightning.pytorch", "pytorch_lightning"):
    when_imported(f"{_package}.profilers.profiler", lambda one: one.Profiler.register(TrainProfProfiler))


class _Stage:
    """One call of fit, validate, test or predict. A step ends only when the next batch begins.

    So the logging, validation and saving that follow a batch are part of its step.
    """

    def __init__(self, name: str, folder: str, module: Any, config: ProfilerConfig | None) -> None:
        self.name, self.folder, self.timer = name, folder, ActionTimer()
        trainer = module.trainer
        self.rank_name = f"rank{trainer.global_rank}_local{trainer.local_rank}" * (trainer.world_size > 1)
        self._module, self._config = module, config
        loop, self._fetch = _LOOPS[name]
        # With prefetching or `dataloader_iter`, a batch may begin without a fetch.
        self._batch_starts = {self._fetch, f"on_{loop}_batch_start", "on_train_epoch_start"}
        self._batch_end = f"on_{loop}_batch_end"
        self._running: dict[str, ExitStack] = {}
        self._profiler: TrainingProfiler | None = None
        self._batch_is_done = False
        self._validation: ExitStack | None = None
        self._earlier_error = sys.exc_info()[1]  # The trainer may be called from an `except` block.

    def start(self, action: str) -> None:
        if action in self._running:  # A hook that calls itself is timed once.
            return
        hook = action.rpartition(".")[2]
        if hook in self._batch_starts:
            self._end_step()
            if self._config is not None:
                self._start_recording(self._config)
        scope = self._running[action] = ExitStack()
        scope.enter_context(self.timer.time(action))
        if hook == self._fetch and self._profiler is not None:
            scope.enter_context(self._profiler.fetching())
        if self._profiler is not None and self.name == "fit":
            if hook in _SAVES:
                scope.enter_context(self._profiler.doing("checkpoint"))
            elif hook in _VALIDATION_STARTS and self._validation is None:
                self._validation = ExitStack()
                self._validation.enter_context(self._profiler.doing("evaluation"))

    def stop(self, action: str) -> BaseException | None:
        """Returns the exception, if one is on its way out of the trainer."""
        if (scope := self._running.pop(action, None)) is None:
            return None
        scope.close()
        if action.startswith("[Strategy]") and action.endswith(".on_validation_end"):
            self._end_validation()
        if action.endswith(self._batch_end):
            self._batch_is_done = True
        error = sys.exc_info()[1]
        if error is None or error is self._earlier_error or isinstance(error, StopIteration):
            return None
        # The user's own code may still catch what an inner action raises.
        escapes = action == _EPOCH or not self._running or action.endswith(".on_exception")
        return error if escapes else None

    def finish(self, error: BaseException | None) -> str | None:
        while self._running:
            self._running.popitem()[1].close()
        self._end_step()
        return None if self._profiler is None else stop_profiler(self._profiler, error)

    def _end_validation(self) -> None:
        validation, self._validation = self._validation, None
        if validation is not None:
            validation.close()

    def _end_step(self) -> None:
        self._end_validation()
        if self._batch_is_done and self._profiler is not None:
            self._profiler.step()
        self._batch_is_done = False

    def _start_recording(self, config: ProfilerConfig) -> None:
        """Not before the first batch: only then are the model, the optimizers and the length settled."""
        self._config, trainer, fits = None, self._module.trainer, self.name == "fit"
        self._profiler = started_profiler(
            "lightning",
            self.folder,
            config,
            trainer.lightning_module,
            trainer.optimizers if fits else [],
            first_step=trainer.fit_loop.epoch_loop.batch_progress.total.completed if fits else 0,
            total_steps=_training_batches(trainer) if fits else _batches(trainer, self.name),
        )


def _training_batches(trainer: Any) -> float:
    limits = [inf]
    if trainer.max_epochs is not None and trainer.max_epochs > 0:
        epoch = max(1, trainer.num_training_batches)
        done = trainer.fit_loop.epoch_loop.batch_progress.current.completed % epoch  # if resumed inside one
        limits.append((trainer.max_epochs - trainer.current_epoch) * epoch - done)
    if trainer.max_steps > 0:
        limits.append((trainer.max_steps - trainer.global_step) * trainer.accumulate_grad_batches)
    return min(limits)


def _batches(trainer: Any, stage: str) -> float:
    counts = getattr(trainer, f"num_{'val' if stage == 'validate' else stage}_batches")
    return float(sum(counts) if isinstance(counts, list) else counts)
