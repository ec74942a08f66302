"""Large tensors that are cheap to touch for the first time.

A CPU pays a page fault for every 4 KB of a new tensor, which takes longer than the maths on it. NumPy asks Linux
for pages of 2 MB under a large array, and PyTorch does not, so here the memory comes from NumPy.
"""

import numpy as np
import torch
from torch import Tensor

#: glibc keeps smaller blocks for reuse, and they bring no faults.
_LARGE_BYTES = 32 << 20
_CACHE_LINE = 64


def new_workspace(like: Tensor, dtype: torch.dtype, strides: tuple[int, ...] | None = None) -> Tensor:
    """An empty tensor of the shape and device of `like`; and of its memory format, unless `strides` are given."""
    size = like.numel() * dtype.itemsize
    if size < _LARGE_BYTES or not like.is_cpu or type(like) is not Tensor:
        return (
            like.new_empty_strided(like.shape, strides, dtype=dtype) if strides else torch.empty_like(like, dtype=dtype)
        )
    strides = strides or torch.empty_like(like, device="meta").stride()
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    aligned = torch.from_numpy(memory[-memory.ctypes.data % _CACHE_LINE :][:size])
    # Not a view, which autograd would not let a later ReLU change in place.
    return like.new_empty(0, dtype=dtype).set_(aligned.untyped_storage(), 0, like.shape, strides)
