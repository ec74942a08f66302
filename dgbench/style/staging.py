"""Makes a training pass's coins and draws beforehand, so that the pass is one fixed graph.

Each layer then always computes its restyled map, and its coin, a tensor, picks between that and the input. The
draws are those of an ordinary pass under the same seed, unless the model itself draws (as dropout does).
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.style.base import StyleLayer
from dgbench.style.operator import statistics_dtype


class Staging:
    def __init__(self, model: nn.Module, example: Tensor) -> None:
        """For batches shaped like `example`. The model is left as it was."""
        #: In the order of their calls, each layer's stand-in for its input, and the tensors that it will read.
        self._layers = {layer: (x, _buffers(layer, x)) for layer, x in _inputs(model, example).items()}

    def tensors(self) -> list[Tensor]:
        """They are refilled in place, and never move."""
        return [tensor for _, staged in self._layers.values() for tensor in staged.values()]

    @contextmanager
    def next_pass(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            for layer, (x, staged) in self._layers.items():
                draws = layer._toss(x)
                staged["fires"].fill_(draws is not None)
                for name, values in ({} if draws is None else layer._on_device(draws, x)).items():
                    staged[name].copy_(values)
                layer.staged = staged
                cleanup.callback(setattr, layer, "staged", None)
            yield
        for layer, (_, staged) in self._layers.items():
            layer._after_staged(staged)


def _buffers(layer: StyleLayer, x: Tensor) -> dict[str, Tensor]:
    shapes = layer.draw_shapes(*x.shape[:2]) | layer._staged_outputs(len(x))
    dtypes = {"fires": torch.bool, "perm": torch.int64}
    return {
        name: x.new_zeros(shape, dtype=dtypes.get(name, statistics_dtype(x)))
        for name, shape in {"fires": (), **shapes}.items()
    }


def _inputs(model: nn.Module, example: Tensor) -> dict[StyleLayer, Tensor]:
    """For each layer that acts, a tensor that has its input's shape, dtype and device, but no memory."""
    found: dict[StyleLayer, Tensor] = {}

    def note(layer: StyleLayer, inputs: tuple[Any, ...]) -> None:
        if layer in found:
            raise ValueError(f"{layer} is called twice in a pass, but can be given only one set of draws.")
        if layer._applies_to(x := inputs[0]):
            found[layer] = x.new_zeros(()).expand(x.shape)

    with ExitStack() as cleanup, torch.no_grad():
        for module in model.modules():
            cleanup.callback(setattr, module, "training", module.training)
            if isinstance(module, StyleLayer):
                cleanup.enter_context(module.register_forward_pre_hook(note))
        model.eval()(example)
    return found
