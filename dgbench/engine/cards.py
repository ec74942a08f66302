"""Which NVIDIA cards PyTorch can use, and why it cannot use the others."""

import logging
import os
import re
import shutil

import torch

from dgbench.errors import UserError

log = logging.getLogger(__name__)

_BUILDS = "https://pytorch.org/get-started/locally/"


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
