"""What the names in a trace mean, as regular expressions."""

import sys

from tb_trainprof.facts import GC_LABEL, SCRIPT_END_LABEL

MARKER = r"^ProfilerStep#[0-9]{1,18}$"
LOADER = r"^enumerate\(Data(Loader|Pipe)\)#"
UPDATE = r"^Optimizer\.step#"
ZERO_GRAD = r"^Optimizer\.zero_grad#"

NODE_WRAPPER = r"^autograd::engine::evaluate_function: "
# Before 2022 nothing wraps a node.
NODE = NODE_WRAPPER + r"|^[\w:]*Backward\d*$|^torch::autograd::(AccumulateGrad|CopyBackwards|CopySlices)"
BACKWARD_SEED = r"^aten::ones_like$"
FINAL_CALLBACK = (
    r"^torch[.:]+distributed[.:]+(ddp\.)?reducer::|^FSDP::root_post_backward_callback"
    r"|^FullyShardedDataParallel\._post_backward"
)
# What the engine's callbacks run outside any range of their own.
CALLBACK_OPERATOR = r"^aten::as_strided$|^record_param_comms$"

MATMUL = (
    r"^aten::(_?(scaled_|grouped_|int_)*mm|addmm_?|_addmm_activation|bmm|baddbmm_?|addbmm|matmul|linear"
    r"|bilinear|einsum|mv|addmv_?)$|^(mkldnn|onednn|quantized|mkl)::.*linear"
)
CONVOLUTION = r"^(aten|mkldnn|onednn|quantized)::.*conv(olution|\dd|_transpose|_depthwise)"
ATTENTION = r"^\w+::.*(attention|attn)|^aten::_transformer_encoder_layer_fwd"
RECURRENT = r"^aten::(lstm|gru|rnn_tanh|rnn_relu)(_cell)?$"
MODEL_WORK = "|".join([MATMUL, CONVOLUTION, ATTENTION, RECURRENT, r"^CompiledFunction$"])
# Model work that an optimizer's arithmetic never is.
MODEL_LAYER = "|".join([r"::(bi)?linear$|^CompiledFunction$", CONVOLUTION, ATTENTION, RECURRENT])
# Layers as a forward calls them. A derivative's formula uses other operators.
LAYER = (
    r"^aten::(linear|addmm|conv\dd|matmul|scaled_dot_product_attention|\w+_norm|lstm|gru|gelu|silu|relu_?)$"
)

COPY = r"^aten::(to|_to_copy|copy_|_?pin_memory)$"
# These only copy, create, view, send or read out a tensor.
PASSIVE = COPY + (
    r"|^(aten::)?detach_?$|^aten::((new_)?(empty|zeros|ones|full|randn?|randint)(_like|_strided)?|randperm|arange"
    r"|scalar_tensor|lift_fresh|set_|fill_|zero_|random_|normal_|uniform_|item|_local_scalar_dense|is_nonzero"
    r"|is_pinned|record_stream|resolve_conj|resolve_neg|select|slice|narrow|as_strided|view|alias)$"
    r"|^c10d::(send|recv)"
)
READ_OUT = r"^aten::(item|_local_scalar_dense|is_nonzero)$"
IN_PLACE_UPDATE = r"^aten::((_foreach_)?(add|sub|mul|addcdiv|addcmul|lerp|copy)|addmm|_fused_\w+)_$"
COMPILED_REGION = r"^Torch-Compiled Region"
COMPILING = r"\(dynamo_timed\)$|^(entire_frame_compile|backend_compile|_compile\.compile_inner)"
# Runtime frames that torch times in the same way, on every step.
NOT_COMPILING = r"^(CUDAGraph|CachingAutotuner\.run|Pregraph|AOTDispatcher Runtime)"

GLOO = r"^gloo:"
GLOO_TRANSFER = r"^gloo:(send|recv)"
COLLECTIVE_CALL = r"^c10d::"
FUNCTIONAL_COLLECTIVE = r"^_?c10d_functional\w*::"
FUNCTIONAL_WAIT = FUNCTIONAL_COLLECTIVE + r"wait_tensor$"
# What `TrainingProfiler` puts around a send or receive. The groups are the process group and the peer.
PEER_LABEL = r"^\[group\](.*): rank ([0-9]{1,9})$"
COLLECTIVE_LABEL = r"^[a-z]*ccl:[^:]"
DDP = r"^DistributedDataParallel\.forward|^torch[.:]+distributed[.:]+(ddp\.)?reducer::"
DATA_PARALLEL = r"^DataParallel\.forward"
FSDP_HOOK = r"^FullyShardedDataParallel\._"
FSDP2 = r"^FSDP::"
# A wrapper's part of a forward, which may wait long for weights or buffers.
WRAPPER_FORWARD = r"^(Distributed|FullySharded)DataParallel\.forward|^FSDP::(root_)?pre_forward"
# The copying and scaling that comes with an exchange of gradients.
GRADIENT_EXCHANGE = r"reducer::|^FSDP::post_backward_(reduce|rs_wait)"
# An all-gather of weights, with the copies into and out of its buffer.
WEIGHT_GATHER = r"^FSDP::all_gather"
MODULE = r"^(nn\.Module: |(\[pl\])?\[module\])"
MODULE_FRAME = r"^nn\.Module: "
# The groups are the class and the path in the model.
MODULE_LABEL = r"^\[module\]([^:]*): (.*)"
LIGHTNING_LABEL = r"^\[(pl|Strategy|LightningModule|Callback)\]"
LIGHTNING_MODULE_LABEL = r"^\[pl\]\[module\](?:[^:]*\.)?([^:]*): (.*)"

# torch.distributed.pipelining: GPipe's micro-batches, and the actions of multi-stage schedules.
PIPELINE_FORWARD = r"^Forward \d+$|^PP:\d+F\d+$"
PIPELINE_BACKWARD = r"^Backward \d+$|^PP:\d+[BIW]\d+$"
# Megatron and DeepSpeed label only with NVTX. Megatron computes weight gradients outside autograd in these.
WEIGHT_GRADIENT_FRAME = r"\.py\(\d+\): (backward_dw|drain_embedding_wgrad_compute)$"

# The labels that torch, frameworks and we write. Any other is the user's own.
LIBRARY_LABEL = "|".join(
    [
        *(MARKER, LOADER, MODULE, COMPILING, NOT_COMPILING, GLOO, COLLECTIVE_LABEL, DDP, DATA_PARALLEL),
        *(PEER_LABEL, PIPELINE_FORWARD, PIPELINE_BACKWARD, r"^PP:[\d(]|^CustomFSDP\.forward$"),
        r"^(Optimizer\.\w+#|FullyShardedDataParallel\.|FSDP::|\[pl\]|torch[.:]|aten::|c10d::|Torch-?Compiled)",
        rf"^(run_training_(batch|epoch)|{SCRIPT_END_LABEL})$",
        rf"^(\[\w+\][^ ]*\.\w+$|\[Callback\]|## Call CompiledFxGraph|TorchDynamo |{GC_LABEL}$)",
    ]
)

_LIBRARIES = "|".join(sorted({"torch", "tb_trainprof", "numpy", *sys.stdlib_module_names}))
PYTHON_FILE = r"\.py\(\d+\): |^<(ipython|stdin)"
LIBRARY_FRAME = rf"^({_LIBRARIES})(/|\\|\.py\()|/(torch|tb_trainprof)/|/lib/python[\d.]+/[^s]"


def cast_in(operator: str | None) -> str:
    """Names the conversion of an operator's input, as autocast makes it."""
    return "aten::_to_copy" + (f" in {operator}" if operator and operator != "aten::_to_copy" else "")
