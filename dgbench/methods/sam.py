"""SAM: Foret et al., "Sharpness-Aware Minimization for Efficiently Improving Generalization", ICLR 2021."""

import torch
from torch import Tensor

from dgbench.common.devices import forked_generators
from dgbench.methods.base import Batch, Context, Method, Optimisers
from dgbench.methods.domains import restored
from dgbench.methods.stepping import Stepper


class SAM(Stepper):
    """Climbs a distance `rho` up the loss, and steps with the gradient that it finds there."""

    runs_on_features = True

    def __init__(self, context: Context, rho: float) -> None:
        super().__init__(context)
        self.rho = rho

    def step(self, objective: Method, batch: Batch, optimisers: Optimisers) -> Tensor:
        # So that the second pass makes the same draws, and is of the same loss.
        with forked_generators(batch.images.device):
            loss = objective.loss(batch)
        optimisers.backward(loss)
        gradients = {weight: weight.grad for weight in objective.parameters() if weight.grad is not None}
        scale = self.rho / (torch.nn.utils.get_total_norm(gradients.values()) + 1e-12)
        # Buffers, such as BatchNorm's statistics, follow the first pass alone.
        with restored([*gradients, *objective.buffers()]):
            for weight, gradient in gradients.items():
                weight.detach().add_(scale * gradient)
            optimisers.backward(objective.loss(batch))
        optimisers.apply()
        return loss
