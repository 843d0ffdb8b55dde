"""Outermost calls get a label with no `model=`, and nothing else changes."""

import copy
import pickle
import subprocess
import sys
import threading
import time
import warnings
from functools import cache

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.func import functional_call, grad, vmap
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from tb_trainprof import TrainingProfiler, load
from tb_trainprof.capture.labels import ModuleLabels

X = torch.ones(4, 8)


class OwnCall(nn.Linear):
    """As Hugging Face's layers have."""

    def __call__(self, x):
        return super().__call__(x)


class Net(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.first, self.last, self.breaks = OwnCall(8, 8), nn.Linear(8, 8), breaks

    def forward(self, x):
        x = self.first(x).tanh()
        if self.breaks:
            torch._dynamo.graph_break()
        return self.last.__call__(x) if self.breaks else self.last(x)


def labels_of(run, model=None, **options):
    with torch.profiler.profile() as profiler, ModuleLabels(**options).applied(model):
        run()
    events = sorted(profiler.events(), key=lambda event: event.time_range.start)
    return [event.name.removeprefix("[module]") for event in events if event.name.startswith("[module]")]


def is_installed():
    return vars(nn.Module)["__call__"] is not nn.Module._wrapped_call_impl


def test_each_outermost_call_has_one_label_and_each_module_one_name():
    model, teacher, other = Net(), Net(), Net()

    def run():
        for _ in range(2):
            nn.MSELoss()(model(X), teacher(X) + other(x=X)).backward()

    rest = ["Net: Net_2", "Net: Net_3", "MSELoss: MSELoss"]
    assert labels_of(run) == ["Net: Net", *rest] * 2
    assert labels_of(run, model) == ["Net: Net", "OwnCall: first", "Linear: last", *rest] * 2
    assert labels_of(lambda: model(X), nested=True) == ["Net: Net", "OwnCall: Net.first", "Linear: Net.last"]


def test_the_profiler_labels_only_while_it_records_and_covers_the_top_of_forward(tmp_path):
    class Sleepy(Net):
        def forward(self, x):
            time.sleep(0.02)
            return super().forward(x)

    model, installed = Sleepy(), []
    with TrainingProfiler(tmp_path, config={"schedule": {"active": 2}}) as profiler:
        for _ in range(5):
            installed.append(is_installed())
            model(X).sum().backward()
            profiler.step()
    assert installed == [False, False, True, True, False]
    (row,) = load(tmp_path).table("modules").to_dicts()
    assert row["name"] == "Sleepy" and row["host_forward_ms"] >= 20


def compiled(how, model, **options):
    if how == "wrapper":
        return torch.compile(model, **options)
    if how == "in place":
        model.compile(**options)
        return model
    return torch.compile(lambda x: model(x) * 2, **options)


@pytest.mark.parametrize("starts_recording", [False, True])
@pytest.mark.parametrize("kind", ["fullgraph", "hooked", "breaks"])
@pytest.mark.parametrize("how", ["wrapper", "in place", "function"])
def test_dynamo_does_what_it_does_without_us(how, kind, starts_recording):
    def history(recorded):
        torch.compiler.reset()
        counters.clear()
        torch.manual_seed(0)
        model, outputs, labels = Net(breaks=kind == "breaks"), [], []
        if kind != "fullgraph":  # Dynamo traces `__call__` itself only for a module with hooks.
            for module in model.modules():
                module.register_forward_hook(lambda _module, _inputs, output: output + 1)
        call = cache(lambda: compiled(how, model, backend="eager", fullgraph=kind != "breaks"))

        def step():
            outputs.append(call()(X).sum().item())

        for records in recorded:
            labels.append(labels_of(step, model)) if records else step()
        return outputs, copy.deepcopy(dict(counters)), labels

    *alone, _ = history([False] * 3)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(hook|dynamo|compile).*")
        *watched, labels = history([starts_recording, not starts_recording, starts_recording])
    assert watched == alone
    assert labels[-1] == ["Net: Net"] * (how != "function")
    assert not is_installed()


WITH_AN_AUDIT_HOOK = """
import contextlib, sys, torch
from torch._dynamo.utils import counters
from tb_trainprof.capture.labels import ModuleLabels

class Breaks(torch.nn.Linear):
    def forward(self, x):
        torch._dynamo.graph_break()
        return super().forward(x)

sys.addaudithook(lambda event, arguments: None)
model = Breaks(8, 8)
model.register_forward_hook(lambda _module, _inputs, output: output + 1)
for context in contextlib.nullcontext(), ModuleLabels().applied(model):
    torch.compiler.reset()
    counters.clear()
    with context:
        torch.compile(lambda x: model(x) * 2, backend="eager")(torch.ones(8))
    print(counters["frames"]["total"])
"""


def test_dynamo_does_not_compile_an_audit_hook_because_of_us():
    """Reading a frame runs hooks such as filelock's. No hook can be removed, hence the process."""
    alone, watched = subprocess.check_output([sys.executable, "-c", WITH_AN_AUDIT_HOOK]).split()
    assert watched == alone


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_scripting_tracing_and_copying_meanwhile():
    made = []
    plain = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))

    def make():
        made.extend([torch.jit.script(plain), torch.jit.trace(plain, X), torch.fx.symbolic_trace(plain)])
        made.extend([torch.export.export(plain, (X,)).module(), copy.deepcopy(plain)])
        assert b"trainprof" not in pickle.dumps(plain)

    labels_of(make, plain)
    assert all(torch.equal(one(X), plain(X)) for one in made)
    assert "profiler" not in f"{made[1].inlined_graph}{made[2].graph}{made[3].graph}"
    assert len(labels_of(lambda: made[0](X))) == 1


def test_the_inference_fast_path_stays_on():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    with torch.no_grad(), torch.profiler.profile() as profiler, ModuleLabels().applied(layer):
        layer(X[None])
    assert "aten::_transformer_encoder_layer_fwd" in {event.name for event in profiler.events()}


def test_torch_func_and_checkpointing():
    model, results = Net(), []

    def run():
        per_sample = vmap(grad(lambda weights, x: functional_call(model, weights, x).sum()), (None, 0))
        results.append(per_sample(dict(model.named_parameters()), X)["first.weight"])
        checkpoint(model, X, use_reentrant=False).sum().backward()

    run()
    assert labels_of(run) == ["Net: Net"] * 2
    assert torch.equal(*results)


def test_an_exception_ends_the_label_and_the_next_call_is_outermost():
    model = Net()

    def run():
        with pytest.raises(RuntimeError, match="shapes"):
            model(torch.ones(3))
        model(X)

    assert labels_of(run) == ["Net: Net"] * 2


def test_other_threads_and_forked_workers_are_left_alone():
    model, seen = Net(), []
    loader = DataLoader(
        [0], collate_fn=lambda _: is_installed(), num_workers=1, multiprocessing_context="fork"
    )

    def run():
        thread = threading.Thread(target=lambda: seen.append(Net()(X).shape))
        thread.start()
        thread.join()
        seen.extend(loader)
        model(X)

    assert labels_of(run) == ["Net: Net"]
    assert seen == [X.shape, False]
