"""Tensor operations that several methods need. None makes the host wait for the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dgbench.common.devices import to_device


def beside(tensor: Tensor, values: np.ndarray | Sequence[float]) -> Tensor:
    """Host values on the tensor's device, with real numbers as fp32."""
    array = np.asarray(values)
    return to_device(array, tensor.device, {"f": torch.float32, "b": torch.bool}.get(array.dtype.kind, torch.int64))


def per_channel(images: Tensor, values: Sequence[float]) -> Tensor:
    return beside(images, np.array(values, float)).view(-1, 1, 1)


def membership(labels: Tensor, groups: int) -> Tensor:
    """groups×B: 1 where the image belongs to the group, else 0."""
    return (torch.arange(groups, device=labels.device)[:, None] == labels).float()


def mean_weights(labels: Tensor, groups: int) -> Tensor:
    """groups×B: each row averages over a group's images, or is zero if the batch has none."""
    members = membership(labels, groups)
    return members / members.sum(1, keepdim=True).clamp(min=1)
