"""`trainprof doctor`"""

import json
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

import click

from tb_trainprof.runtime.python import python_running

_PATIENCE_S = 180
_OLDEST_TORCH = (2, 4)
_LOAD_TENSORBOARD = """import tensorboard.default as d, tensorboard as t, json
names = [getattr(one, "__name__", "") for one in d.get_dynamic_plugins()]
print(json.dumps({"version": t.__version__, "has_plugin": "TrainprofLoader" in names}))"""
_NO_KERNELS = (
    "the profiler saw no kernel on {}, so traces will lack GPU time. It needs CUPTI (on ROCm, roctracer): "
    "use a torch build that fits the driver, stop Nsight or DCGM profiling, and in a container add "
    "`--cap-add=SYS_ADMIN`."
)


class Check(NamedTuple):
    state: Literal["ok", "note", "failed"]
    subject: str
    text: str


@click.command()
def doctor() -> None:
    """Check torch, GPU tracing, TensorBoard and the plugin."""
    has_failed = False
    for checks in (_recording, _viewing):
        for state, subject, text in checks():
            click.echo(f"{state:<7}{subject}: {text}")
            has_failed |= state == "failed"
    if has_failed:
        sys.exit(1)


def _ask(code: str) -> dict[str, Any] | str:
    """What the code prints, or else its error. A broken installation can crash or hang a process."""
    try:
        done = subprocess.run(
            python_running(code), capture_output=True, errors="replace", timeout=_PATIENCE_S, check=False
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_PATIENCE_S} s"
    if done.returncode:
        return "".join(done.stderr.strip().splitlines()[-1:]) or f"exit status {done.returncode}"
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _recording() -> Iterator[Check]:
    if not find_spec("torch"):
        yield Check(
            "note", "torch", "not installed. Viewing works without it; to record, `pip install torch`."
        )
        return
    found = _ask("from tb_trainprof.capture.self_check import main; main()")
    if isinstance(found, str):
        yield Check("failed", "torch", f"it cannot record ({found}). Install torch 2.4 or later anew.")
        return
    if tuple(map(int, found["version"].split(".")[:2])) < _OLDEST_TORCH:
        yield Check("failed", "torch", f"{found['version']} is too old. Install 2.4 or later.")
    elif not found["operators"]:
        yield Check(
            "failed", "torch", f"{found['version']} records no operators. Install a build with Kineto."
        )
    else:
        yield Check("ok", "torch", f"{found['version']} records operators.")
    if found["gpu"] and found["kernels"]:
        yield Check("ok", "GPU tracing", f"kernels on {found['gpu']} are recorded.")
    elif found["gpu"]:
        yield Check("failed", "GPU tracing", _NO_KERNELS.format(found["gpu"]))
    elif found["is_gpu_build"]:
        yield Check("note", "GPU tracing", "torch sees no GPU. Check the driver and `CUDA_VISIBLE_DEVICES`.")
    else:
        yield Check("note", "GPU tracing", "this is a CPU build of torch, so only the CPU is recorded.")


def _viewing() -> Iterator[Check]:
    from tb_trainprof.render.html.document import STATIC

    found = _ask(_LOAD_TENSORBOARD)
    if isinstance(found, str):
        yield Check("failed", "TensorBoard", f"it does not start ({found}). {_remedy(found)}")
        return
    yield Check("ok", "TensorBoard", f"{found['version']} starts.")
    if not found["has_plugin"]:
        yield Check(
            "failed", "plugin", "TensorBoard does not find it. Install tb_trainprof with pip, beside it."
        )
    elif not (STATIC / "index.js").is_file():
        yield Check(
            "failed", "plugin", "its page is not built. Install it anew, or run `make page` in a clone."
        )
    else:
        yield Check("ok", "plugin", "TensorBoard finds it. Its tab is Trainprof.")
    if find_spec("torch_tb_profiler"):
        yield Check(
            "note", "torch-tb-profiler", "it starts a process for every trace. Uninstall it for large jobs."
        )


def _remedy(error: str) -> str:
    if "pkg_resources" in error:
        return 'Run `pip install "setuptools<82"`, or upgrade TensorBoard to 2.21.'
    return "Run `pip install --upgrade tensorboard`, or `pip check` to see which package is in the way."
