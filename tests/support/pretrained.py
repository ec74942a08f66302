"""A file that stands for pretrained weights."""

import torch
from safetensors.torch import save_file

from dgbench.models import tiny_cnn


def write_tiny_weights(path, seed=0):
    torch.manual_seed(seed)
    module = tiny_cnn.build("tiny_cnn", (16, 16), None).module
    for _ in range(30):  # gives BatchNorm statistics under which the features do not vanish
        module(torch.randn(8, 3, 16, 16))
    save_file(module.state_dict(), path)
    return path
