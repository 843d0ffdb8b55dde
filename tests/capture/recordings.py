"""A few steps under a TrainingProfiler, and what it leaves in its folder."""

import gzip
import json
import re

import torch

from tests.capture.training import model_and_optimizer


def update(model, optimizer, batch):
    optimizer.zero_grad()
    torch.nn.functional.dropout(model(batch)).square().sum().backward()
    optimizer.step()


def train(profiler, steps):
    parts = model_and_optimizer()
    for _ in range(steps):
        update(*parts, torch.randn(16, 32))
        profiler.step()


def traces(folder):
    return sorted(folder.glob("*.pt.trace.json*"))


def events(path):
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)["traceEvents"]


def markers(folder):
    names = [" ".join(event["name"] for event in events(path)) for path in traces(folder)]
    return [sorted(map(int, re.findall(r"ProfilerStep#(\d+)", text))) for text in names]
