"""A real process that starts at once: it is forked from a server which has imported the slow libraries.

The server imports nothing of dgbench, so a command begins as in a new interpreter.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import threading
from pathlib import Path
from unittest import mock

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["torch", "torch._dynamo", "timm", "pandas", "sklearn.metrics", "sklearn.mixture"])


class Forked:
    """As `subprocess.Popen` of `python -m MODULE ...`, in a session of its own and with both outputs in `stdout`."""

    def __init__(self, module, arguments, environment):
        reading, writing = _SERVER.Pipe(duplex=False)
        self._process = _SERVER.Process(target=_run, args=(module, arguments, environment, writing))
        with reading, writing, mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):  # the first start is the server's too
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()))
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self):
        self._process.join()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=600):
        if self.stdout.closed:
            return "", None
        watchdog = threading.Timer(timeout, os.killpg, [self.pid, signal.SIGKILL])
        watchdog.start()
        try:
            with self.stdout:
                output = self.stdout.read()
            self.wait()
        finally:
            watchdog.cancel()
        return output, None


def _run(module, arguments, environment, output):
    """multiprocessing has already moved to the test's working folder."""
    import numpy as np
    import torch

    os.setsid()
    with output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    np.random.seed()  # else all children would draw alike, and hide a missing seed
    torch.seed()
    sys.path[:0] = [str(Path.cwd()), *environment["PYTHONPATH"].split(os.pathsep)]
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)
