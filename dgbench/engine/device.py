"""Where a run computes, and in what precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch

from dgbench.engine.allocator import keep_freed_memory
from dgbench.errors import UserError
from dgbench.models.winograd import is_known_to_gain
from dgbench.runs.provenance import processor
from dgbench.settings import SpeedSettings


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"
    speed: SpeedSettings = field(default_factory=SpeedSettings)

    @property
    def winograd(self) -> bool:
        wanted = is_known_to_gain() if self.speed.winograd == "auto" else self.speed.winograd
        return wanted and self.device.type == "cpu"

    def autocast(self, enabled: bool = True) -> AbstractContextManager[Any]:
        kind = "cpu" if self.device.type == "meta" else self.device.type  # meta has no autocast
        # Its cache would keep copies of weights past their update, and copies made without gradient.
        return torch.autocast(kind, torch.bfloat16, enabled=enabled and self.precision == "bf16", cache_enabled=False)

    def has_fast_bf16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.get_device_capability(self.device) >= (8, 0)
        return self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def hardware(self) -> dict[str, Any]:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else processor()
        return {"device": self.device.type, "name": name, "threads": torch.get_num_threads()}


def available_device(device: str) -> str:
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    name = {"auto": available[0], "cuda": "cuda:0"}.get(device, device)
    if name not in available:
        raise UserError(f"device={device} is not available here. Choose from: auto, {', '.join(available)}.")
    return name


def choose_runtime(device: str, precision: str, speed: SpeedSettings | None = None) -> Runtime:
    name, speed = available_device(device), speed or SpeedSettings()
    if name.startswith("cuda"):
        torch.cuda.set_device(name)
        torch.backends.cudnn.benchmark = speed.cudnn_autotune
        torch.backends.cudnn.deterministic = not speed.cudnn_autotune
    if speed.keep_memory:
        keep_freed_memory()
    return Runtime(torch.device(name), precision, speed)
