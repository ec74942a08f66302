"""Where a run computes, and in what precision."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from dgbench.common.errors import UserError
from dgbench.common.settings import SpeedSettings
from dgbench.runs.provenance import processor
from dgbench.training.cpu import keep_freed_memory

log = logging.getLogger(__name__)

_BUILDS = "https://pytorch.org/get-started/locally/"
#: How PyTorch words a failed allocation on CUDA and MPS, and on a CPU.
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"
    speed: SpeedSettings = field(default_factory=SpeedSettings)

    def autocast(self, enabled: bool = True) -> AbstractContextManager[Any]:
        kind = "cpu" if self.device.type == "meta" else self.device.type  # meta has no autocast
        # Its cache would keep copies of weights past their update, and copies made without gradient.
        return torch.autocast(kind, torch.bfloat16, enabled=enabled and self.precision == "bf16", cache_enabled=False)

    def repeatable_attention(self) -> AbstractContextManager[Any]:
        """CUDA's fused kernels add up attention's gradients in an order that varies from run to run."""
        repeats = self.device.type == "cuda" and not self.speed.cudnn_autotune
        return sdpa_kernel(SDPBackend.MATH) if repeats else nullcontext()

    def has_fast_bf16(self) -> bool:
        if self.device.type == "cuda":
            return self._is_ampere_or_later()
        return self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def hardware(self) -> dict[str, Any]:
        hardware = {"device": self.device.type, "threads": torch.get_num_threads()}
        if self.device.type != "cuda":
            return hardware | {"name": processor(), "vectors": torch.backends.cpu.get_cpu_capability()}
        # On such a card, PyTorch rounds the inputs of an fp32 convolution to 10 bits by default.
        tf32 = self._is_ampere_or_later() and torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
        return hardware | {"name": torch.cuda.get_device_name(self.device), "tf32_convolutions": tf32}

    def _is_ampere_or_later(self) -> bool:
        return torch.cuda.get_device_capability(self.device) >= (8, 0)


def available_device(device: str) -> str:
    if device == "cpu":
        return device
    available = usable_cards(required=device.startswith("cuda"))
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if device == "auto" or (device == "cuda" and available[0].startswith("cuda")):
        return available[0]
    if device not in available:
        raise UserError(f"device={device} is not available here. Choose from: auto, {', '.join(available)}.")
    return device


def choose_runtime(device: str, precision: str, speed: SpeedSettings | None = None) -> Runtime:
    name, speed = available_device(device), speed or SpeedSettings()
    if name.startswith("cuda"):
        torch.cuda.set_device(name)
        torch.backends.cudnn.benchmark = speed.cudnn_autotune
        torch.backends.cudnn.deterministic = not speed.cudnn_autotune
    if speed.keep_memory:
        keep_freed_memory()
    return Runtime(torch.device(name), precision, speed)


@contextmanager
def if_memory_runs_out(doing: str, cure: str) -> Iterator[None]:
    """Turns a failed allocation into a message that names the key to change."""
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in _OUT_OF_MEMORY):
            raise
        raise UserError(f"Memory ran out while {doing}. {cure}") from error


def usable_cards(required: bool) -> list[str]:
    """Their device names. If there is a card but none can be used, that is a warning, or if `required` an error."""
    usable = [f"cuda:{index}" for index in usable_indices()]
    obstacle = None if usable else _obstacle()
    if obstacle and required:
        raise UserError(obstacle)
    if obstacle:
        log.warning("%s Meanwhile the CPU is used; device=cpu does that without this warning.", obstacle)
    return usable


def usable_indices() -> list[int]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [index for index in range(count) if not _is_too_old(index)]


def _obstacle() -> str | None:
    pytorch = f"PyTorch {torch.__version__}"
    if torch.cuda.is_available():
        card = torch.cuda.get_device_name(0)
        return f"{pytorch} has no code for a card as old as the {card}. Install a build for an older CUDA: {_BUILDS}"
    if torch.cuda.device_count():  # this asks the driver, and so also counts cards that CUDA cannot start
        return (
            f"There is a GPU, but CUDA {torch.version.cuda} cannot start on it, most often because the driver is "
            f"too old. Update the driver, or install a build of PyTorch for an older CUDA: {_BUILDS}"
        )
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi") and not hidden:
        return f"NVIDIA's driver is installed, but {pytorch} was built without CUDA. Install a CUDA build: {_BUILDS}"
    return None


def _is_too_old(index: int) -> bool:
    """The default wheel leaves out the V100 and older cards, which `is_available` does not show."""
    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability(index)
    return 10 * major + minor < min(built_for, default=0)
