"""The features that a method's classifier is given."""

import torch
from torch import Tensor

from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.tasks.task import Task


def head_inputs(task: Task, method: Method, images: ImageSet) -> Tensor:
    """A row for each image. A method that bypasses its head has only logits."""
    given: list[Tensor] = []
    batches: list[Tensor] = []

    def after_a_pass(module: Method, inputs: object, logits: Tensor) -> None:
        went_through_the_head = given and given[-1].shape[:-1] == logits.shape[:-1]
        batches.append((given[-1] if went_through_the_head else logits).detach().float().cpu())
        given.clear()

    with (
        method.network.head.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])),
        method.register_forward_hook(after_a_pass),
    ):
        task.predict(method, images)
    return torch.cat(batches)
