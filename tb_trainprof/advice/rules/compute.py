"""Arithmetic that could be cheaper."""

from dataclasses import replace

import numpy as np

from tb_trainprof.advice import assumptions, thresholds
from tb_trainprof.advice.rule import Advice, Case, Rule, moment
from tb_trainprof.advice.rules import snippets, trainers
from tb_trainprof.advice.rules.loss_scaling import GRADIENT_CHECK
from tb_trainprof.advice.rules.precision import layout_conversion, misaligned_shapes, mixed_precision
from tb_trainprof.events.arrays import Mask, take
from tb_trainprof.events.host import Host
from tb_trainprof.events.intervals import Spans
from tb_trainprof.model.change import Assumption, Change
from tb_trainprof.model.factors import scale_calls
from tb_trainprof.summary import Tryable
from tb_trainprof.trace import vendors
from tb_trainprof.trace.vendors import BACKENDS
from tb_trainprof.units import format_ms

_FOREACH = "AdamW|Adam|SGD|Adagrad|RMSprop|Adadelta|Adamax|NAdam|RAdam|ASGD|Rprop"
_CLIPPING = r"^aten::(_foreach_norm|linalg_vector_norm|_foreach_clamp_min_|clamp_)$"
_AROUND_SOFTMAX = r"^aten::(div|mul|add|masked_fill|where|dropout|to|type_as|softmax)_?$"
# What attention by hand does between its matmuls, and the argument that does the same.
_ATTENTION_OPTIONS = (
    (r"^aten::(add|masked_fill|where|baddbmm)_?$", ", attn_mask=mask"),
    (r"^aten::dropout_?$", ", dropout_p=dropout.p if dropout.training else 0.0"),
)
_VIEW = r"^aten::(transpose|permute|view|reshape|slice|select|unsqueeze|expand|alias|eq|contiguous)$"


def unfused_optimizer(case: Case) -> Advice | None:
    host = case.analysis.host
    if not host.is_update.any():
        return None
    fusable = host.named(rf"^Optimizer\.step#({'|'.join(_fusable(case))})\.step")
    foreach = host.holds(host.named("^aten::_foreach_"))
    # On a CPU, foreach is the same loop.
    looping = host.named(rf"^Optimizer\.step#({_FOREACH})\.step") & ~foreach & case.on_accelerator
    updates = (fusable | looping) & case.counted_rows
    # A closure's model runs inside the update, and is not the optimizer's time.
    # No fused optimizer takes sparse gradients or complex weights.
    excluded = f"(?i)fused|{vendors.TRITON_CALL}|Compiled|{vendors.GRAPH_LAUNCH}|sparse|view_as_real"
    updates &= ~host.holds(host.named(excluded) | host.is_node)
    updates &= host.holds(host.named("^aten::(_foreach_)?(add|addcdiv)_$"))
    # Plain SGD is one foreach call, which leaves nothing to fuse.
    updates &= ~foreach | host.holds(host.named("^aten::_foreach_") & ~host.named("^aten::_foreach_add_$"))
    if not updates.any():
        return None
    row = int(np.argmax((host.end - host.start) * updates))
    name = host.table["name"][row].split("#")[1].split(".")[0]
    fix, options = "Pass `foreach=True` to the optimizer.", "foreach=True"
    if fusable[row]:
        fix = "Pass `fused=True` to the optimizer, and remove any `foreach=True`, which raises beside it."
        options = "fused=True, foreach=None"
        if name == "Adagrad":
            fix += " On CUDA that needs torch 2.12."
        if not case.framework and case.ran(_CLIPPING) and case.ran(GRADIENT_CHECK):
            fix += " Lightning's `gradient_clip_val` does not work with it under mixed precision."
    on_host, on_device = _host_and_device_time(case, updates)
    is_adam = fusable[row] and "Adam" in name
    how = "its weights with several `foreach` calls" if foreach[row] else "one parameter at a time"
    return Advice(
        title="`optimizer.step()` is not fused",
        evidence=f"`{name}` updates {how}, which takes {_cost(case, on_host, on_device)}.",
        fix=fix,
        # Adagrad does not read its initial state from the groups.
        code=None if name == "Adagrad" else snippets.OPTIMIZER.format(name=name, options=options),
        in_trainers=trainers.FUSED_ADAMW if fusable[row] and name == "AdamW" else None,
        tryable=Tryable("fused_optimizer") if fusable[row] else None,
        link=moment(on_host),
        change=_faster(case, updates, assumptions.FUSED_ADAM if is_adam else assumptions.FUSED_SIMPLE_UPDATE),
    )


def _fusable(case: Case) -> list[str]:
    """The optimizers for which `fused=True` is safe here, in every version of torch that has it."""
    # Lightning raises if it has to clip for a fused optimizer under mixed precision, which we also advise.
    lightning_clips = case.framework == "lightning" and case.ran(_CLIPPING)
    if lightning_clips or case.device_type not in ("cpu", "cuda", "xpu", "mps"):
        return []
    # A trace of the CPU alone does not show the device, but only a GPU makes foreach the default.
    surely_cpu = case.device_type == "cpu" and not case.ran("^aten::_foreach_addcdiv_$")
    return ["AdamW", "Adam", "SGD", *(["Adagrad"] if surely_cpu else [])]


def unfused_attention(case: Case) -> Advice | None:
    host = case.analysis.host
    fallback = host.named("^aten::_scaled_dot_product_attention_math$")
    forward = fallback | _attention_by_hand(host)
    if not forward.any():
        return None
    within = host.within(forward)
    backward = take(within.astype(np.int64), host.forward_of_node, 0) > 0
    on_host, on_device = _host_and_device_time(case, forward | backward)
    fused = assumptions.FUSED_ATTENTION if case.on_accelerator else assumptions.FUSED_CPU_ATTENTION
    code: str | None
    if fallback.any():
        how, code = "`scaled_dot_product_attention` falls back to its math backend", None
        fix = (
            "Give it inputs that a fused kernel takes: four dimensions, one head size, a mask without "
            "gradients, and on a CPU no dropout."
        )
    else:
        how = "Attention is written as a matmul, a softmax and a matmul"
        fix = "Use `scaled_dot_product_attention`, which does not keep the scores."
        options = (text for operators, text in _ATTENTION_OPTIONS if (forward & host.named(operators)).any())
        code = snippets.FUSED_ATTENTION.format(options="".join(options))
    return Advice(
        title="Attention is not fused",
        evidence=f"{how}, which takes {_cost(case, on_host, on_device)}.",
        fix=fix,
        code=code,
        in_trainers=trainers.FUSED_ATTENTION if code else None,
        link=moment(on_host),
        change=_faster(case, forward | backward, fused),
    )


def _attention_by_hand(host: Host) -> Mask:
    """The outermost operators from a batched product, over a softmax, to the next such product."""
    found = np.zeros(len(host), bool)
    softmax = host.named("^aten::softmax$")
    if not softmax.any():
        return found
    rows = np.flatnonzero(host.is_top_operator & ~host.in_node & ~host.named(_VIEW))
    product = (host.named("^aten::(matmul|einsum|bmm|baddbmm)$") & host.holds(host.named("bmm$")))[rows]
    stops = np.flatnonzero(~host.named(_AROUND_SOFTMAX)[rows])
    first, last = stops[:-1], stops[1:]
    softmaxes = np.cumsum(softmax[rows])
    whole = product[first] & product[last] & (softmaxes[last] - softmaxes[first] == 1)
    whole &= last - first <= 2 * thresholds.ATTENTION_REACH
    whole &= host.track[rows[first]] == host.track[rows[last]]
    found[rows] = Spans.union(first[whole], last[whole] + 1).contains(np.arange(len(rows)))
    return found


def data_parallel(case: Case) -> Advice | None:
    host = case.analysis.host
    wrapper = host.named(r"^DataParallel\.forward$")
    if not wrapper.any():
        return None
    copies = host.named("^(Broadcast|Scatter|Gather)$") & host.inside(wrapper)
    if not (copies & host.named("^Broadcast$")).any():  # on one device it only calls the model
        return None
    copies |= host.named("(^|: )(Broadcast|Scatter|Gather)Backward$")
    on_host, on_device = _host_and_device_time(case, copies)
    device = case.device_type if case.device_type in BACKENDS else "cuda"  # it runs on no other kind
    return Advice(
        title="`nn.DataParallel` copies the model on every step",
        evidence=f"Copying weights, inputs, outputs and gradients takes {_cost(case, on_host, on_device)}. "
        "Its threads also share the GIL, which the saving leaves out.",
        fix="Use `DistributedDataParallel`, with a process for each GPU from `torchrun`. Divide `batch_size` "
        "by the number of GPUs, since each process loads its own batches.",
        code=snippets.ONE_PROCESS_PER_GPU.format(device=device, backend=BACKENDS[device]),
        in_trainers=trainers.ONE_PROCESS_PER_GPU,
        link=moment(on_host),
        change=_faster(case, copies, assumptions.PROCESS_PER_GPU),
        at_least="medium",
    )


def _faster(case: Case, rows: Mask, assumption: Assumption) -> Change:
    removed = scale_calls(case.analysis, rows, 0)
    return Change.assuming(assumption, lambda factor: [replace(removed, factor=factor)])


def _host_and_device_time(case: Case, rows: Mask) -> tuple[Spans, Spans]:
    """When the host runs these rows, and when the device runs what they launched."""
    host, work = case.analysis.host, case.analysis.work
    return host.spans(rows), work.spans(take(host.within(rows), work.launch, False))


def _cost(case: Case, on_host: Spans, on_device: Spans) -> str:
    """Kernels may hide the host's part today, and not after another fix."""
    host_ms, device_ms = case.analysis.per_step_ms(on_host), case.analysis.per_step_ms(on_device)
    if not device_ms:
        return case.of_step(host_ms)
    return f"{case.of_step(device_ms)} on the GPU, and {format_ms(host_ms)} on the CPU"


RULES: list[Rule] = [
    data_parallel,
    unfused_optimizer,
    unfused_attention,
    misaligned_shapes,
    layout_conversion,
    mixed_precision,
]
