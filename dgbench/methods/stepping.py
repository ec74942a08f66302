"""A method that changes how a step is taken, and so goes with any other's loss."""

from abc import abstractmethod

from torch import Tensor

from dgbench.methods.base import Batch, Method, Optimisers


class Stepper(Method):
    @abstractmethod
    def step(self, objective: Method, batch: Batch, optimisers: Optimisers) -> Tensor:
        """In place of `objective.update`. Alone, a stepper is its own objective, with ERM's loss."""


def take_step(method: Method, batch: Batch, optimisers: Optimisers) -> Tensor:
    for part in method.parts:
        part.before_update(batch, optimisers)
    stepper = next((part for part in method.parts if isinstance(part, Stepper)), None)
    return stepper.step(method, batch, optimisers) if stepper else method.update(batch, optimisers)
