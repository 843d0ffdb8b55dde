"""The labels that name a phase, as regular expressions."""

from tb_trainprof.events.phase import Phase
from tb_trainprof.trace.names import PIPELINE_BACKWARD, PIPELINE_FORWARD


def _hook(hooks: str) -> str:
    """One of Lightning's hooks, with or without the prefix that its own profiler adds."""
    return rf"^(\[pl\]\[profile\])?\[\w+\].*\.({hooks})$"


def _label(*names: str, hooks: str) -> str:
    """The whole name, without case and punctuation, or one of Lightning's hooks."""
    gap = r"[ -/:-@\[-`{-~]*"  # ASCII's punctuation: all of Unicode's would take long to compile
    spelled = "|".join(gap.join(name.replace("_", "")) for name in names)
    return rf"^[\W_]*(?i:{spelled})[\W_]*$|(?i:{_hook(hooks)})"


PHASE_LABELS = {
    Phase.DATA: _label(
        *("data", "data_load", "data_loading", "dataloader", "get_batch", "load_batch", "next_batch"),
        hooks="train_dataloader_next|batch_to_device",
    ),
    Phase.EVALUATION: _label(
        *("evaluation", "evaluate", "eval", "validation", "validate", "validation_step"),
        hooks="validation_step|val_next",
    ),
    Phase.FORWARD: f"{PIPELINE_FORWARD}|"
    + _label("forward", "forward_pass", "forward_step", "loss", hooks="training_step"),
    Phase.BACKWARD: f"{PIPELINE_BACKWARD}|"
    + _label("backward", "backward_pass", "backward_step", "backward_weight", hooks="backward"),
    Phase.OPTIMIZER: _label(
        "optimizer", "optimizer_step", "zero_grad", hooks="optimizer_step|optimizer_zero_grad"
    ),
}
# In a trace that trains nothing, Lightning's other loops are the steps themselves, not a break from them.
INFERENCE_LABELS = {
    Phase.DATA: _hook("(val|test|predict)_next"),
    Phase.FORWARD: _hook("(validation|test|predict)_step"),
}
