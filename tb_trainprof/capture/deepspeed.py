"""DeepSpeed reduces, clips and copies gradients outside autograd and torch's optimizer, with no label."""

import sys
from contextlib import AbstractContextManager

from torch.profiler import record_function

from tb_trainprof.capture.patches import wrapped

_LABELS = {"backward": "[DeepSpeed]engine.backward", "step": "[DeepSpeed]engine.optimizer_step"}


def label_engine() -> AbstractContextManager[None]:
    """Within this block, a DeepSpeed engine's `backward()` and `step()` have the labels of their phases."""
    engine = getattr(sys.modules.get("deepspeed.runtime.engine"), "DeepSpeedEngine", None)
    return wrapped(engine, _LABELS, lambda name, method: record_function(_LABELS[name])(method))
