"""Spectral decoupling: Pezeshki et al., "Gradient Starvation", NeurIPS 2021."""

from torch import Tensor

from dgbench.methods.base import Batch, Context, Method


class SD(Method):
    """Penalises large logits, so that one easy feature cannot starve the others of gradient."""

    runs_on_features = True

    def __init__(self, context: Context, weight: float) -> None:
        super().__init__(context)
        self.weight = weight

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network.outputs(batch.images)
        penalty = outputs.logits.float().square().mean()
        self.log(penalty=penalty)
        return self.image_losses(outputs, batch.labels).mean() + self.weight * penalty
