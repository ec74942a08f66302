"""SAM: Foret et al., "Sharpness-Aware Minimization for Efficiently Improving Generalization", ICLR 2021."""

import torch
from torch import Tensor

from dgbench.methods import Batch, Context, Method, Optimisers


class SAM(Method):
    """Climbs a distance `rho` up the loss, and steps with the gradient found there."""

    def __init__(self, context: Context, rho: float = 0.05) -> None:
        super().__init__(context)
        self.rho = rho

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        loss = self.loss(batch)
        optimisers.backward(loss)
        gradients = {weight: weight.grad for weight in self.parameters() if weight.grad is not None}
        scale = self.rho / (torch.nn.utils.get_total_norm(gradients.values()) + 1e-12)
        for weight, gradient in gradients.items():
            weight.detach().add_(scale * gradient)
        optimisers.backward(self.loss(batch))
        for weight, gradient in gradients.items():
            weight.detach().sub_(scale * gradient)
        optimisers.apply()
        return loss
