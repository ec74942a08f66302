"""Shows what a method's classifier is given, during a pass that is made anyway."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dgbench.data.images.image_set import ImageSet
from dgbench.engine.tasks.task import Task
from dgbench.methods import Method


@contextmanager
def watching(method: Method, see: Callable[[Tensor, Tensor], None]) -> Iterator[None]:
    """`see` gets the features and the logits of each batch. A method that bypasses its head has only logits."""
    features: list[Tensor] = []

    def after_a_pass(module: Method, inputs: object, logits: Tensor) -> None:
        went_through_the_head = features and features[-1].shape[:-1] == logits.shape[:-1]
        see((features[-1] if went_through_the_head else logits).detach().float().cpu(), logits.detach().float().cpu())
        features.clear()

    with (
        method.network.head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0])),
        method.register_forward_hook(after_a_pass),
    ):
        yield


def features_and_logits(task: Task, method: Method, images: ImageSet) -> tuple[Tensor, Tensor]:
    batches: list[tuple[Tensor, Tensor]] = []
    with watching(method, lambda *both: batches.append(both)):
        task.predict(method, images)
    features, logits = zip(*batches, strict=True)
    return torch.cat(features), torch.cat(logits)
