"""The process that `trainprof run` becomes. Its arguments are CONFIG UPDATES_PER_STEP SCRIPT ARGS."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from tb_trainprof.capture.config import ProfilerConfig
from tb_trainprof.capture.imports import when_imported
from tb_trainprof.capture.log import logger
from tb_trainprof.errors import explain


class _Run(ExitStack):
    """Importing torch here would come before the script's own settings, such as OMP_NUM_THREADS."""

    def __init__(self, config: ProfilerConfig, updates_per_step: int | None) -> None:
        super().__init__()
        self._config, self._updates_per_step, self._pid = config, updates_per_step, os.getpid()
        self._has_profiled: Callable[[], bool] = lambda: False
        self.callback(self._explain_silence)
        self.callback(when_imported("torch", self._follow))

    def _follow(self, _: ModuleType) -> None:
        try:
            from tb_trainprof.capture.run.events import listen
            from tb_trainprof.capture.run.follower import Follower

            if self._config.oom_snapshot:  # The profiler would start only after the first step.
                self._keep_history()
            follower = Follower(
                replace(self._config, oom_snapshot=False), self._updates_per_step, at_exit=self
            )
            self._has_profiled = lambda: follower.profiler is not None
            listen(follower)
        except Exception as error:
            logger.warning("trainprof: the script cannot be profiled: %s.", explain(error))

    def _keep_history(self) -> None:
        from tb_trainprof.capture.allocator_history import AllocatorHistory
        from tb_trainprof.capture.sizes import Watched

        history = AllocatorHistory(self._config, Watched(None, None))
        self.push(lambda kind, error, traceback: history.stop(error))
        history.start()

    def _explain_silence(self) -> None:
        if not self._has_profiled() and os.getpid() == self._pid:
            logger.warning(
                "trainprof: nothing was recorded: no optimizer update or backward pass ended a step. Those in"
                " other processes or threads are not seen; use TrainingProfiler there."
            )


def _run_as_main(script: str, arguments: list[str]) -> None:
    """Unlike runpy's, this `__main__` stays, for the script's threads and exit handlers."""
    path = Path(script).absolute()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))


def main() -> None:
    config, updates_per_step, script, *arguments = sys.argv[1:]
    with _Run(ProfilerConfig.from_mapping(json.loads(config)), json.loads(updates_per_step)):
        _run_as_main(script, arguments)
