"""Mixup: Zhang et al., "mixup: Beyond Empirical Risk Minimization", ICLR 2018."""

from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.tensors import beside
from dgbench.models.network import Outputs
from dgbench.style.randomness import host_generator


class MixesLabels(Method):
    compares_images = True

    def mixed_loss(self, outputs: Outputs, labels: Tensor, partners: Tensor, own_share: Tensor | float) -> Tensor:
        """Cross-entropy is linear in the label, so this is its value on the mixed labels."""
        own, other = self.image_losses(outputs, labels), self.image_losses(outputs, labels[partners])
        return (own_share * own + (1 - own_share) * other).mean()


class Mixup(MixesLabels):
    label_kinds = ANY_LABELS

    def __init__(self, context: Context, alpha: float) -> None:
        super().__init__(context)
        self.alpha = alpha

    def loss(self, batch: Batch) -> Tensor:
        images, random = batch.images, host_generator()
        own_share = beside(images, random.beta(self.alpha, self.alpha, len(images)))
        partners = beside(images, random.permutation(len(images)))
        mixed = images.lerp(images[partners], 1 - own_share.view(-1, 1, 1, 1))
        return self.mixed_loss(self.network.outputs(mixed), batch.labels, partners, own_share)
