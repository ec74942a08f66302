"""MLDG: Li et al., "Learning to Generalize: Meta-Learning for Domain Generalization", AAAI 2018, to first order."""

import torch
from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method, Optimisers
from dgbench.methods.domains import restored, ring

_ADAM_EPS = 1e-8


class MLDG(Method):
    """A step on one source should also help the next: its gradient there, after the step, is added."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    compares_images = True

    def __init__(self, context: Context, beta: float) -> None:
        super().__init__(context)
        self.beta = beta

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        weights, pairs = [each for each in self.parameters() if each.requires_grad], ring(batch)
        totals, losses = [torch.zeros_like(weight) for weight in weights], []
        for first, second in pairs:
            own, gradients = self._loss_and_gradients(first, weights)
            with restored(weights):
                self._take_a_first_adam_step(weights, gradients)
                other, gradients_after = self._loss_and_gradients(second, weights)
            for total, before, after in zip(totals, gradients, gradients_after, strict=True):
                total += (before + self.beta * after) / len(pairs)
            losses.append(own + self.beta * other)
        for weight, total in zip(weights, totals, strict=True):
            weight.grad = total
        optimisers.apply()
        return torch.stack(losses).mean()

    def _loss_and_gradients(self, part: Batch, weights: list[torch.nn.Parameter]) -> tuple[Tensor, tuple[Tensor, ...]]:
        loss = self.task_loss(part.images, part.labels)
        return loss.detach(), torch.autograd.grad(loss, weights, materialize_grads=True)

    @torch.no_grad()
    def _take_a_first_adam_step(self, weights: list[torch.nn.Parameter], gradients: tuple[Tensor, ...]) -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            decayed = gradient + self.context.weight_decay * weight
            weight.sub_(self.context.lr * decayed / (decayed.abs() + _ADAM_EPS))
