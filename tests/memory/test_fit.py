"""A plan's peak against a real rerun with its changes, on the CPU."""

import functools
import json
import tempfile
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.profiler import profile, schedule
from torch.utils.checkpoint import checkpoint

from tb_trainprof import label_modules
from tb_trainprof.advice.rules.memory_plan import plan_memory
from tb_trainprof.capture.sizes import Watched
from tb_trainprof.facts import Facts
from tb_trainprof.memory.device import device_memories
from tb_trainprof.memory.fit import Fitter
from tests.build import analyse_file

# The width, the vocabulary, and the shape of a batch.
MODELS = {"logits": (64, 2000, (16, 32)), "activations": (64, 50, (16, 64)), "weights": (256, 500, (16, 4))}


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        q, k, v = self.qkv(self.norms[0](x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class Gpt(nn.Module):
    def __init__(self, width, vocabulary, layers=4):
        super().__init__()
        self.embed, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))

    def forward(self, tokens, checkpointed=0, chunks=1):
        x = self.embed(tokens)
        for number, block in enumerate(self.blocks):
            x = checkpoint(block, x, use_reentrant=False) if number < checkpointed else block(x)
        if chunks == 1:
            return self.loss(x.flatten(0, 1), tokens.flatten())
        parts = zip(x.flatten(0, 1).chunk(chunks), tokens.flatten().chunk(chunks), strict=True)
        return sum(checkpoint(self.loss, *part, use_reentrant=False) for part in parts)

    def loss(self, hidden, target):
        return functional.cross_entropy(self.head(hidden), target)


@functools.cache
def trained(kind, **changes):
    """`changes` are by name, each with its count."""
    torch.set_num_threads(1)
    width, vocabulary, shape = MODELS[kind]
    model = Gpt(width, vocabulary)
    if "adafactor" in changes:
        pytest.importorskip("torch", minversion="2.5")
        optimizer = torch.optim.Adafactor(model.parameters())
    else:
        optimizer = torch.optim.AdamW(model.parameters(), fused="fused_optimizer" in changes)
    plan = schedule(wait=0, warmup=1, active=2, repeat=1)
    with label_modules(model), profile(schedule=plan, profile_memory=True, record_shapes=True) as profiler:
        for _ in range(3):
            for tokens in torch.randint(vocabulary, shape).chunk(changes.get("micro_batches", 1)):
                with torch.autocast("cpu", enabled="bf16_autocast" in changes):
                    loss = model(
                        tokens,
                        changes.get("activation_checkpointing", 0),
                        1 + 7 * ("chunked_loss" in changes),
                    )
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        facts = Facts(tensors=Watched(model, optimizer).tensor_bytes())
        return device_memories(analyse_file(Path(folder, "trace.json"), facts))[0]


def rerun_peak(kind, changes):
    return trained(kind, **{one.name: one.count or len(one.modules) for one in changes}).peak_bytes


@pytest.mark.parametrize(
    ("kind", "share"),
    [
        ("logits", 0.7),
        ("logits", 0.4),
        ("activations", 0.8),
        ("activations", 0.25),
        ("weights", 0.97),
        ("weights", 0.7),
    ],
)
def test_a_plan_fits_when_it_is_rerun(kind, share):
    memory = trained(kind)
    fitter, budget = Fitter(memory), int(share * memory.peak_bytes)
    changes = fitter.cheapest(budget)
    assert fitter.peak_bytes(changes) <= budget
    assert fitter.peak_bytes(changes) == pytest.approx(rerun_peak(kind, changes), rel=0.05)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("logits", ["chunked_loss"]),
        ("logits", ["chunked_loss", "activation_checkpointing"]),
        ("activations", ["activation_checkpointing"]),
        ("activations", ["bf16_autocast"]),
        ("logits", ["bf16_autocast"]),
        ("weights", ["adafactor"]),
    ],
)
def test_each_change_gives_the_predicted_peak(kind, names):
    fitter = Fitter(trained(kind))
    changes = [some[-1] for some in fitter.kinds if some[-1].name in names]
    assert len(changes) == len(names)
    tolerance = 0.1 if "bf16_autocast" in names else 0.05  # Its kernels' scratch memory differs between CPUs.
    assert fitter.peak_bytes(changes) == pytest.approx(rerun_peak(kind, changes), rel=tolerance)


def test_a_plan_says_when_none_is_needed_or_none_fits():
    memory = trained("activations")
    plans = [plan_memory(memory, budget) for budget in (None, memory.peak_bytes, 1000)]
    assert [(plan.fits, bool(plan.changes)) for plan in plans] == [
        (None, False),
        (True, False),
        (False, True),
    ]


def test_modules_roll_up_to_their_block():
    from tb_trainprof.step.query import Query
    from tb_trainprof.tables import TABLES

    memory = trained("activations")
    rows = TABLES["memory"](memory.analysis, Query(by="module"))
    assert (rows["bytes"].sum(), rows["module"].null_count()) == (memory.peak_bytes, 0)
    within = rows.filter(rows["module"].str.contains(r"^blocks\.0(\.|$)"))["bytes"].sum()
    assert rows.filter(module="blocks.0")["total_bytes"].item() == within


def test_the_real_pair_of_cross_entropies(shared):
    from click.testing import CliRunner

    from tb_trainprof.cli.main import app

    before, after = (
        next((shared / f"traces/snapshot_cross_entropy_{when}").iterdir()) for when in ("before", "after")
    )
    plan = json.loads(CliRunner().invoke(app, ["fit", str(before), "--budget", "300MiB", "--json"]).stdout)
    [change] = plan["changes"]
    assert change["peak_bytes"] == pytest.approx(device_memories(analyse_file(after))[0].peak_bytes, rel=0.05)
