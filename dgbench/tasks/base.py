"""The contract between a task and the rest of dgbench.

Planning a run asks its task, and a finished run must answer at once. So dgbench's tasks import torch only when needed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError
from dgbench.common.plugins import locate
from dgbench.common.settings import TaskSettings
from dgbench.runs.record import Metrics

if TYPE_CHECKING:
    from torch import Tensor

    from dgbench.data.image_set import ImageSet
    from dgbench.data.table import Domain
    from dgbench.methods import Method
    from dgbench.models.network import Backbone, Network

#: What a model puts out, with one row per image.
Answers = NDArray[np.float32]
Split = Literal["train", "val", "test"]


class Task(ABC):
    """It owns the labels, the head, the loss, the metrics and the predictions. Nothing else asks which task it is.

    Any key of its YAML file that `TaskSettings` has no field for is passed to `__init__` by name.
    """

    #: What messages call it.
    title: str
    #: What `output` gives, which names the output of an exported file.
    output_name = "logits"
    #: Whether those are logits of classes that exclude each other, as adapters, probes and confusion matrices need.
    names_one_class = False
    #: What figures call the thing that a label stands for.
    label_noun = "class"

    # Labels

    @abstractmethod
    def classes(self, sources: Sequence[Domain]) -> list[str]:
        """What each of the head's outputs stands for. No held-out domain may shape the network."""

    @abstractmethod
    def label_names(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> list[str]:
        """What the labels of these domains' images are numbered by, for a model of these `classes`."""

    @abstractmethod
    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:
        """Raise if a model of these `classes` cannot train or be scored on them. No image has been read yet."""

    def check_images(self, images: ImageSet, description: str) -> None:  # noqa: B027
        """Raise if they cannot be scored."""

    def check_training(  # noqa: B027
        self, train: ImageSet, scored: Mapping[str, ImageSet], names: Sequence[str], is_whole: bool
    ) -> None:
        """Raise, or give a caution, if `train` does not teach what is scored. `is_whole` is False for a share of it."""

    # Head and loss

    def network(self, name: str, backbone: Backbone, image_size: tuple[int, int], outputs: int, head: str) -> Network:
        from dgbench.models.network import Network

        return Network(name, backbone, image_size, outputs, head)

    def image_losses(self, logits: Tensor, labels: Tensor, class_weights: Tensor | None, smoothing: float) -> Tensor:
        """For each image of a training batch."""
        from torch.nn.functional import cross_entropy

        losses = cross_entropy(logits, labels, class_weights, reduction="none", label_smoothing=smoothing)
        return losses if class_weights is None else losses / class_weights[labels].mean()

    def output(self, method: Method, images: Tensor) -> Tensor:
        return method(images)

    # Metrics

    @abstractmethod
    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        """Those named, or all."""

    @abstractmethod
    def loss(self, answers: Answers, images: ImageSet) -> float:
        """A smooth measure of error, which is never negative. It breaks ties, and finds SWAD's valley."""

    @abstractmethod
    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        """Of the first metric that is shown: what can be scored without looking at the images, and how."""

    def temperature(self, answers: Answers, images: ImageSet) -> float:
        """What the outputs are divided by, so that their confidence is right on these validation images."""
        return 1.0

    def details(self, answers: Answers, calibrated: Answers | None, images: ImageSet, names: Sequence[str]) -> Details:
        """What `evaluate` shows beside the metrics."""
        return {}

    # Predictions

    @abstractmethod
    def stored_predictions(self, answers: Answers, images: ImageSet) -> dict[str, NDArray[Any]]:
        """The arrays of predictions.npz for one rule, with a row per image."""

    def stored_labels(self, images: ImageSet) -> dict[str, NDArray[Any]]:
        """Its arrays that hold for every rule."""
        return {"labels": images.labels}

    def columns(self, classes: Sequence[str]) -> list[str]:
        """Those that `predict` writes for an image."""
        raise UserError(
            f"A model for {self.title} gives {self.output_name}, and no labels. Use dgbench.load or `dgbench export`."
        )

    def row(self, answer: Answers, classes: Sequence[str]) -> list[str]:
        """The cells of those columns."""
        raise NotImplementedError

    def verdict(self, answer: Answers, label: Any, names: Sequence[str]) -> dict[str, str]:
        """What `evaluate per_image=` writes of a labelled image."""
        raise NotImplementedError

    def exported(self, classes: Sequence[str]) -> dict[str, Any]:
        """What an ONNX file's metadata says of its outputs."""
        return {"classes": list(classes)}

    def require_classes(self, who: str, cure: str) -> None:
        if not self.names_one_class:
            raise UserError(f"{who} needs a classifier, which {self.title} does not have. {cure}")


#: A table's title → its columns' values. A key such as `recall(dog)` is a class's, and gets a row of its own.
Details = dict[str, dict[str, float | None]]


def task_of(settings: TaskSettings) -> Task:
    kind = locate(settings.import_path)
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise UserError(f"_target_ is {settings.import_path}, which is no task. Derive it from dgbench.tasks.Task.")
    return kind(**settings.options)
