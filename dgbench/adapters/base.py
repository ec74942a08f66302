"""The contract between an adapter and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from torch import Tensor

from dgbench.common.errors import UserError
from dgbench.methods import Method


class Adapter(ABC):
    """A new one is made for each domain. It is given its own copy of the method, in evaluation mode, and may change it.

    The further keys of its YAML file are passed to `__init__` by name.
    """

    #: Whether it never looks into the images or the backbone, and so can use a probe's cached features.
    runs_on_features: bool = False
    #: Whether BatchNorm takes each batch's own statistics, which is right only for the sources' mix of classes.
    uses_batch_statistics: bool = False

    def __init__(self, method: Method) -> None:
        self.method = method

    @abstractmethod
    def __call__(self, images: Tensor) -> Tensor:
        """The logits for one batch. Batches come shuffled, and without gradient."""

    def settled(self, batches: Iterable[Tensor]) -> Method:
        """For `export`, after it has seen all: a method that needs no other images. `batches` gives them once more."""
        raise UserError(f"{type(self).__name__} cannot be exported, since it has no settled(). Leave out adapt.")
