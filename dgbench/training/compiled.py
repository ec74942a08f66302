"""A training step whose forward pass, loss and backward pass are compiled as one graph."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dgbench.common.errors import UserError
from dgbench.methods import Batch, Method
from dgbench.methods.combination import through_all_parts
from dgbench.style.staging import Staging
from dgbench.training.optimisers import RecipeOptimisers

log = logging.getLogger(__name__)


def compiled_step(method: Method, optimisers: RecipeOptimisers) -> "CompiledStep | None":
    """None if that is not asked for, or not possible."""
    if optimisers.runtime.speed.compile == "none":
        return None
    for part in method.parts:
        # The flag is inherited, also by a class with an `update` of its own, which a compiled step would never call.
        if (
            not (part.compiles and part.network.compiles)
            or type(part).update is not Method.update
            or type(part).before_update is not Method.before_update
        ):
            log.info("%s runs uncompiled, since its step is not one fixed graph.", type(part).__name__)
            return None
    return CompiledStep(method, optimisers)


class CompiledStep:
    def __init__(self, method: Method, optimisers: RecipeOptimisers, **options: Any) -> None:
        """`options` go to `torch.compile`."""
        self.method = method
        self.optimisers = optimisers
        self.runtime = optimisers.runtime
        self.replays = self.runtime.speed.compile == "cuda_graphs" and self.runtime.device.type == "cuda"
        # Else the earlier runs of a sweep would count towards the compiler's limit of variants.
        torch.compiler.reset()
        mode = "reduce-overhead" if self.replays else None
        self.loss: Callable[[Batch], Tensor] = torch.compile(
            method.loss, fullgraph=True, dynamic=False, mode=mode, **options
        )
        self.stagings: dict[torch.Size, Staging] = {}

    def __call__(self, batch: Batch) -> Tensor:
        from torch._dynamo.exc import TorchDynamoException
        from torch._functorch import config as compiler_config

        if self.replays:
            torch.compiler.cudagraph_mark_step_begin()
        with self.runtime.autocast():
            batch = through_all_parts(self.method, batch)
            try:
                # An ordinary step's backward pass is outside autocast too.
                with self._staging(batch.images).next_pass(), compiler_config.patch(backward_pass_autocast="off"):
                    loss = self.loss(batch)
                self.optimisers.step(loss)
            except TorchDynamoException as error:
                reason = str(error).strip().partition("\n")[0]
                raise UserError(f"torch.compile failed ({reason}). Set speed.compile=none.") from error
        return loss.detach().to(torch.float32, copy=True)  # a replay overwrites its outputs

    def _staging(self, images: Tensor) -> Staging:
        if images.shape not in self.stagings:
            self.stagings[images.shape] = Staging(self.method, images)
            for tensor in self.stagings[images.shape].tensors() if self.replays else ():
                torch._dynamo.mark_static_address(tensor)
        return self.stagings[images.shape]
