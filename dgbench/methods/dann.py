"""DANN: Ganin et al., "Domain-Adversarial Training of Neural Networks", JMLR 2016, in DomainBed's form."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method, Optimisers


class DANN(Method):
    """A discriminator learns to tell the sources from the features, and the network to fool it. They take turns."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    shapes_features = True

    def __init__(
        self,
        context: Context,
        weight: float,
        discriminator_steps: int,
        gradient_penalty: float,
        beta1: float,
        width: int,
        depth: int,
        dropout: float,
        lr: float | None,
        weight_decay: float | None,
        discriminator_lr: float | None,
        discriminator_decay: float | None,
    ) -> None:
        super().__init__(context)
        self.weight, self.discriminator_steps, self.gradient_penalty = weight, discriminator_steps, gradient_penalty
        self.discriminator = _perceptron([self.network.feature_width, *[width] * (depth - 1)], context.domains, dropout)
        self.optimiser_options = {
            "main": {"betas": (beta1, 0.9), "lr": lr, "weight_decay": weight_decay},
            "discriminator": {"betas": (beta1, 0.9), "lr": discriminator_lr, "weight_decay": discriminator_decay},
        }

    def parameter_sets(self) -> dict[str, list[dict[str, Any]]]:
        of_network = dict.fromkeys(self.network.parameters())
        members = {"main": list(of_network), "discriminator": [p for p in self.parameters() if p not in of_network]}
        return {
            name: [{"params": members[name], **{key: value for key, value in options.items() if value is not None}}]
            for name, options in self.optimiser_options.items()
        }

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        is_networks_turn = (batch.step + 1) % (self.discriminator_steps + 1) == self.discriminator_steps
        with torch.set_grad_enabled(is_networks_turn):
            outputs = self.network.outputs(batch.images)
            risk = self.image_losses(outputs, batch.labels).mean()
        confusion = self._discriminator_loss(outputs.features, batch)
        if is_networks_turn:
            optimisers.step(risk - self.weight * confusion)
        else:
            optimisers.step(confusion, "discriminator")
        self.log(discriminator_loss=confusion)
        return risk

    def shown_to_discriminator(self, features: Tensor, labels: Tensor) -> Tensor:
        return features

    def mean_over_images(self, losses: Tensor, labels: Tensor) -> Tensor:
        return losses.mean()

    def _discriminator_loss(self, features: Tensor, batch: Batch) -> Tensor:
        shown = self.shown_to_discriminator(features, batch.labels).requires_grad_()
        losses = F.cross_entropy(self.discriminator(shown), batch.domains, reduction="none")
        loss = self.mean_over_images(losses, batch.labels)
        if self.gradient_penalty:
            (slopes,) = torch.autograd.grad(losses.sum(), shown, create_graph=True)
            loss = loss + self.gradient_penalty * slopes.square().sum(1).mean()
        return loss


def _perceptron(widths: list[int], outputs: int, dropout: float) -> nn.Module:
    hidden = [(nn.Linear(inputs, width), nn.Dropout(dropout), nn.ReLU()) for inputs, width in pairwise(widths)]
    return nn.Sequential(*(module for layer in hidden for module in layer), nn.Linear(widths[-1], outputs))
