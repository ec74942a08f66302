"""What scoring measures of a model, and keeps beside its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dgbench.common.hashing import hash_file, hash_value
from dgbench.common.process import random_state_kept, torch_defaults
from dgbench.methods import Method
from dgbench.runs.folder import TRUST
from dgbench.runs.tensors import load_checked, save_checked
from dgbench.tasks.classification import as_answers
from dgbench.training.seeds import reseed


@dataclass(frozen=True)
class Trust:
    temperature: float
    #: Only of a model with a user's own code: its `sample_outputs`, which loading must get again.
    outputs: Tensor | None = None

    def save(self, path: Path) -> None:
        tensors = {} if self.outputs is None else {"outputs": self.outputs}
        save_checked(path, tensors, temperature=repr(self.temperature))

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, numbers = load_checked(path)
        return cls(float(numbers["temperature"]), tensors.get("outputs"))


def trust_file(weights: Path, test_time: Mapping[str, Any]) -> Path:
    """Named by what it was measured with, so that it is never taken for another model's."""
    options = {name: float(value) if isinstance(value, int) else value for name, value in test_time.items()}
    return weights.with_name(TRUST) / f"{hash_value([hash_file(weights), options])[:12]}.safetensors"


def sample_outputs(method: Method, size: tuple[int, int], embeds: bool) -> Tensor:
    """For made-up images from dark to light, and from faint to loud. Stored files depend on these very images."""
    random = np.random.RandomState(0)  # whose numbers, unlike a Generator's, never change with NumPy's version
    tints = np.linspace(0.1, 0.9, 8).reshape(8, 1, 1, 1) + random.uniform(-0.2, 0.2, (8, 3, 1, 1))
    noise = random.normal(size=(8, 3, *size)) * np.tile([0.02, 0.3], 4).reshape(8, 1, 1, 1)
    mean, std = (np.reshape(each, (3, 1, 1)) for each in (method.context.mean, method.context.std))
    images = torch.from_numpy(((tints + noise).clip(0, 1) - mean) / std).float()
    with random_state_kept(), torch_defaults(), torch.no_grad():
        reseed(0, 0)  # for a forward that draws at random
        return as_answers(method.eval().embed(images) if embeds else method.eval()(images)).contiguous()
