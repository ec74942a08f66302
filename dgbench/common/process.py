"""Training uses what a process has only one of. A call takes that in turn, and gives it back as it was.

Nothing here imports torch.
"""

import random
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from dgbench.common.console import messages_shown
from dgbench.common.plugins import importable

_TURN = threading.RLock()


@contextmanager
def borrowed_process(config_dirs: Sequence[Path]) -> Iterator[None]:
    """Waits for the calls of other threads, since all draw from the same random generators."""
    with _TURN, messages_shown(), importable(config_dirs), random_state_kept(), torch_defaults():
        yield


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Else a program's own random search would draw the same values after every run."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):  # a finished run answers without it
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
                restore.callback(torch.cuda.set_device, torch.cuda.current_device())
            if torch.backends.mps.is_available():
                restore.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            for switch in ("benchmark", "deterministic"):
                restore.callback(setattr, torch.backends.cudnn, switch, getattr(torch.backends.cudnn, switch))
        yield


@contextmanager
def torch_defaults() -> Iterator[None]:
    """As in a new process: with gradients, without autocast, and with new tensors in fp32 on the CPU."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.enter_context(torch.inference_mode(False))
            restore.enter_context(torch.enable_grad())
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                restore.enter_context(torch.autocast(kind, enabled=False))
            restore.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
            if torch.get_default_device().type != "cpu":  # only then, since it slows every call of torch
                restore.enter_context(torch.device("cpu"))
        yield
