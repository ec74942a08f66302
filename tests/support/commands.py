"""Runs the real command line, in this process for speed or in another to signal it."""

import contextlib
import inspect
import json
import logging
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from dgbench.__main__ import COMMANDS, main
from tests.support.forked import Forked

CHECKOUT = Path(__file__).parents[2]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def trained(self):
        return self.err.count("  epoch 1/")


class Commands:
    def __init__(self, folder, capsys):
        self.folder = folder
        self.capsys = capsys
        self.processes = []

    def __call__(self, *arguments):
        self.capsys.readouterr()
        forget_modules_from(self.folder.parent)
        with _as_if_new_process(["dgbench", *map(str, arguments)]):
            try:
                main()
                code = 0
            except SystemExit as stop:
                code = stop.code or 0
        return Result(code, *self.capsys.readouterr())

    def ok(self, *arguments):
        result = self(*arguments)
        assert result.code == 0, result.err
        return result

    def train(self, *arguments):
        return self.ok("train", *arguments)

    def refused(self, *arguments):
        """The message of a command that must stop at once, with one error and no run begun."""
        before = self.records()
        result = self(*arguments)
        assert result.code == 2, result.err
        assert result.err.count("Error") == 1
        assert "Traceback" not in result.err
        assert self.records() == before
        return result.err

    def start(self, *arguments, before=(), new_interpreter=False):
        """Run `python -m dgbench.NAME ...` in another process and session, with both outputs in `stdout`.

        Only a test of the start itself needs `new_interpreter`, or Python's own flags in `before`. Both are slow.
        """
        module, *words = f"dgbench.{arguments[0]}", *map(str, arguments[1:])
        path = os.pathsep.join([str(CHECKOUT), str(self.folder)])
        environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        if before or new_interpreter:
            outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            command = [sys.executable, *before, "-m", module, *words]
            process = subprocess.Popen(command, env=environment, start_new_session=True, **outputs)
        else:
            process = Forked(module, words, environment)
        self.processes.append(process)
        return process

    def finish(self, process):
        output = process.communicate(timeout=600)[0]
        return Result(process.returncode, output, output)

    def kill_all(self):
        for process in self.processes:
            process.kill()
            process.communicate()

    def records(self, runs="runs"):
        return [json.loads(path.read_text()) for path in sorted((self.folder / runs).rglob("result.json"))]

    def record(self, runs="runs"):
        (only,) = self.records(runs)
        return only

    def file(self, name, runs="runs"):
        (only,) = (self.folder / runs).rglob(name)
        return only

    def weights(self, runs="runs"):
        return [self.file(f"{rule}.safetensors", runs).read_bytes() for rule in ("source_val", "last")]


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.005)


@contextlib.contextmanager
def _as_if_new_process(argv):
    logger, handler = logging.getLogger("dgbench"), signal.getsignal(signal.SIGTERM)
    with mock.patch.object(sys, "argv", argv), mock.patch.object(sys, "path", [*sys.path]), mock.patch.dict(os.environ):
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, handler)
            logger.handlers.clear()
            logger.setLevel(logging.NOTSET)
            logger.propagate = True


def forget_modules_from(folder):
    """A new process would import a user's files afresh."""
    for name in COMMANDS:  # runpy warns of a command's module that is already imported
        if name not in ("data", "runs"):
            sys.modules.pop(f"dgbench.{name}", None)
    places = str(folder), str(CHECKOUT / "examples")
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if inspect.ismodule(module) else "").startswith(places):
            del sys.modules[name]
