"""Runs a line of a shell example, in this process where it can, or only checks its words."""

import importlib.util
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import tomli
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.core.core_plugin import CorePluginLoader
from tensorboard.program import TensorBoard
from werkzeug.test import Client

from tb_trainprof import TrainingProfiler
from tb_trainprof.cli.main import app
from tb_trainprof.plugin.loader import TrainprofLoader
from tests.browser.harness import wait_for
from tests.docs.manual import ROOT

COMMANDS = {name: app.get_command(None, name) for name in app.list_commands(None)}


def split(line):
    """Its words, and the file that its output goes to."""
    words = shlex.split(line, comments=True)
    assert not {"|", "||", "&&", ";"} & set(words), "write one command on a line"
    return (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)


def run(line, capsys):
    words, output = split(line)
    match words:
        case ["trainprof", "run", *_]:  # It replaces its process.
            subprocess.run([sys.executable, "-m", "tb_trainprof", *words[1:]], check=True)
        case ["trainprof", command, *_]:
            capsys.readouterr()
            with _running_job() if command == "capture" else nullcontext():
                assert not app(words[1:], standalone_mode=False), line
            printed = capsys.readouterr().out
            assert len(printed.splitlines()) > (command == "table"), f"{line} shows nothing"
            if output:
                Path(output).write_text(printed)
        case ["tensorboard", *_]:
            _list_traces(_tensorboard_flags(words))
        case ["python", script, *_] if script.endswith(".py"):
            with patch.multiple(sys, argv=words[1:], path=[str(Path(script).resolve().parent), *sys.path]):
                runpy.run_path(script, run_name="__main__")
        case _:
            raise AssertionError(f"nothing runs {line!r}: add it here, or to CANNOT_RUN")


def check(line):
    words, _ = split(line)
    match words:
        case ["trainprof", command, *arguments]:
            COMMANDS[command].make_context(command, arguments)
        case ["torchrun", *arguments]:
            from torch.distributed.run import parse_args

            parsed = parse_args(arguments)
            assert parsed.module
            assert parsed.training_script == "tb_trainprof"
            check(shlex.join(["trainprof", *parsed.training_script_args]))
        case ["tensorboard", *_]:
            _tensorboard_flags(words)
        case ["dask", command, *arguments]:
            importlib.import_module(f"distributed.cli.dask_{command}").main.make_context(command, arguments)
        case ["pip", "install" | "uninstall", target]:
            project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
            name, extra = re.fullmatch(r"([\w.-]+)(?:\[([\w-]+)\])?", target).groups()
            assert name in (".", project["name"], "torch-tb-profiler")
            assert extra is None or extra in project["optional-dependencies"]
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case [".venv/bin/python", "-m", module, *_]:
            assert (ROOT / module.replace(".", "/")).with_suffix(".py").is_file()
        case _:
            raise AssertionError(f"nothing checks {line!r}")


@contextmanager
def _running_job():
    with TrainingProfiler("runs/live", config={"schedule": {"skip_first": 1000}}) as profiler:
        profiler.step()
        yield


def _tensorboard_flags(words):
    program = TensorBoard(plugins=[CorePluginLoader(), TrainprofLoader()], assets_zip_provider=lambda: None)
    program.configure(words)
    return program.flags


def _list_traces(flags):
    plugin = TrainprofLoader().load(TBContext(logdir=flags.logdir, flags=flags))
    try:
        client = Client(plugin.get_plugin_apps()["/traces"])
        assert wait_for(lambda: client.get().status_code != 202, "the listing")
        assert client.get().json["traces"]
    finally:
        plugin.library.close()
