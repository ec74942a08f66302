"""CrossGrad: Shankar et al., "Generalizing Across Domains via Cross-Gradient Training", ICLR 2018."""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.methods.base import Batch, Context, Method, Optimisers

_MAX_GRADIENT = 0.1


class CrossGrad(Method):
    """A class network and a domain network each also train on images perturbed against the other."""

    label_kinds = ("class", "row")
    compares_domains = True

    def __init__(self, context: Context, step: float, weight: float) -> None:
        super().__init__(context)
        self.domain_network = context.new_network(context.domains)
        self.step = step
        self.weight = weight

    def parameter_sets(self) -> dict[str, Iterable[nn.Parameter]]:
        return {"main": self.network.parameters(), "domain": self.domain_network.parameters()}

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        def class_loss(images: Tensor) -> Tensor:
            return self.task_loss(images, batch.labels)

        def domain_loss(images: Tensor) -> Tensor:
            return F.cross_entropy(self.domain_network(images), batch.domains)

        other_domain = self._perturbed(batch.images, domain_loss)
        other_class = self._perturbed(batch.images, class_loss)
        loss = class_loss(batch.images).lerp(class_loss(other_domain), self.weight)
        optimisers.step(loss)
        optimisers.step(domain_loss(batch.images).lerp(domain_loss(other_class), self.weight), "domain")
        return loss

    def _perturbed(self, images: Tensor, loss: Callable[[Tensor], Tensor]) -> Tensor:
        probe = images.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(loss(probe), probe)
        return images + self.step * gradient.clamp(-_MAX_GRADIENT, _MAX_GRADIENT)
