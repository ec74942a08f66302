"""The contract between a task and the rest of dgbench.

Planning a run asks its task, and a finished run must answer at once. So dgbench's tasks import torch only when needed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError
from dgbench.common.plugins import locate
from dgbench.common.settings import DatasetSettings, TaskSettings
from dgbench.data.annotations import Cells
from dgbench.runs.record import Metrics

if TYPE_CHECKING:
    from PIL import Image
    from torch import Tensor

    from dgbench.data.image_set import ImageSet
    from dgbench.data.images import Indices
    from dgbench.data.table import Domain
    from dgbench.methods import Method
    from dgbench.models.network import Backbone, Network

#: What a model puts out, with one row per image.
Answers = NDArray[np.float32]
Split = Literal["train", "val", "test"]
#: What an image's label is in a batch: a class's number, a row of floats, or H×W classes' numbers.
LabelKind = Literal["class", "row", "mask"]
#: What a task has measured on the sources, such as a mean or a threshold. It is stored with the model, as JSON.
Facts = dict[str, Any]


class Task(ABC):
    """It owns the labels, the head, the loss, the metrics and the predictions. Nothing else asks which task it is.

    Any key of its YAML file that `TaskSettings` has no field for is passed to `__init__` by name.
    """

    #: What messages call it.
    title: str
    #: What `output` gives, which names the output of an exported file.
    output_name = "logits"
    #: Whether those are logits of classes that exclude each other, as adapters and confusion matrices need.
    names_one_class = False
    #: What figures call the thing that a label stands for.
    label_noun = "class"
    #: Methods and `fit`'s candidates declare which kinds they suit. A mask is moved with its image.
    label_kind: LabelKind = "class"
    #: A table's column, `label` or `mask`, whose cells `read_labels` gets as they are. None leaves them to the reader.
    label_column: str | None = None
    #: The keys of `dataset` that it reads its labels by. Those of other tasks are refused.
    label_keys: tuple[str, ...] = ()
    #: From `facts_of_sources`, and once the model is trained, from `facts_of_validation`.
    facts: Facts = {}

    # Labels

    def read_labels(self, domains: Sequence[Domain], settings: DatasetSettings, cache_dir: Path) -> list[Domain]:
        """Under a `label_column`: the same domains, with annotations in place of their `cells`."""
        return list(domains)

    def cells(self, domain: Domain) -> Cells:
        if not isinstance(domain.annotations, Cells):
            raise UserError(
                f"The images of {domain.name} have a class each, which is not what {self.title} learns. Name a table "
                f"with the columns path, {self.label_column} and domain, as dataset=folder dataset.path=FILE.csv."
            )
        return domain.annotations

    @abstractmethod
    def classes(self, sources: Sequence[Domain]) -> list[str]:
        """What each of the head's outputs stands for. No held-out domain may shape the network."""

    def label_names(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> list[str]:
        """What the labels of these domains' images are numbered by, for a model of these `classes`."""
        return list(classes)

    def facts_of_sources(self, sources: Sequence[Domain]) -> Facts:
        return {}

    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:  # noqa: B027
        """Raise if a model of these `classes` cannot train or be scored on them. No image has been read yet."""

    def check_images(self, images: ImageSet, description: str) -> None:  # noqa: B027
        """Raise if they cannot be scored."""

    def check_training(  # noqa: B027
        self, train: ImageSet, scored: Mapping[str, ImageSet], names: Sequence[str], is_whole: bool
    ) -> None:
        """Raise, or give a caution, if `train` does not teach what is scored. `is_whole` is False for a share of it."""

    def say_what_is_unscored(self, classes: Sequence[str], domains: Sequence[Domain]) -> None:  # noqa: B027
        """Give a caution if these domains have labels that a model of these `classes` is not asked about."""

    # Head and loss

    def training_labels(self, images: ImageSet, indices: Indices) -> np.ndarray:
        """Of those images, as `image_losses` takes them."""
        if self.label_kind == "class":
            return images.labels[indices]
        return images.take(indices).annotations().astype(np.int64 if self.label_kind == "mask" else np.float32)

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

    def reduced(self, outputs: Tensor, images: ImageSet) -> Tensor:
        """The answers for one batch of labelled images, if their whole outputs would fill the memory."""
        return outputs

    @abstractmethod
    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        """Those named, or all. `auroc/dog` is the part of `auroc` that one label has."""

    @abstractmethod
    def loss(self, answers: Answers, images: ImageSet) -> float:
        """A smooth measure of error, which is never negative. It breaks ties, and finds SWAD's valley."""

    @abstractmethod
    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        """Of the first metric that is shown: what can be scored without looking at the images, and how."""

    def temperature(self, answers: Answers, images: ImageSet) -> float:
        """What the outputs are divided by, so that their confidence is right on these validation images."""
        return 1.0

    def facts_of_validation(self, answers: Answers, images: ImageSet) -> Facts:
        return {}

    def notes(self) -> list[str]:
        """What a reader of its scores must know. Tables print them."""
        return []

    def details(self, answers: Answers, calibrated: Answers | None, images: ImageSet, names: Sequence[str]) -> Details:
        """What `evaluate` shows beside the metrics."""
        return {}

    # Predictions

    def stored_predictions(self, answers: Answers, images: ImageSet) -> dict[str, NDArray[Any]]:
        """The arrays of predictions.npz for one rule, with a row per image."""
        return {self.output_name: answers}

    def stored_labels(self, images: ImageSet) -> dict[str, NDArray[Any]]:
        """Its arrays that hold for every rule."""
        return {"labels": images.labels if self.label_kind == "class" else images.annotations()}

    def columns(self, classes: Sequence[str]) -> list[str]:
        """Those that `predict` writes for an image."""
        raise UserError(
            f"A model for {self.title} gives {self.output_name}, and no labels. Use dgbench.load or `dgbench export`."
        )

    def row(self, answer: Answers, classes: Sequence[str]) -> list[str]:
        """The cells of those columns."""
        raise NotImplementedError

    def verdict(self, answer: Answers, label: Any, names: Sequence[str]) -> dict[str, Any]:
        """What `evaluate per_image=` writes of a labelled image."""
        raise NotImplementedError

    def picture(self, output: Answers, size: tuple[int, int]) -> Image.Image:
        """What `predict` writes in place of a row, for an image of that width and height, if labels are masks."""
        raise NotImplementedError

    def illustration(
        self, answers: Answers, images: ImageSet, ask: Callable[[ImageSet], Answers]
    ) -> Image.Image | None:
        """For the report's page, of the held-out images. `ask` gives the model's whole outputs for some of them."""
        return None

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
    task = kind(**settings.options)
    task.facts = settings.facts
    return task


def mean_over_known(losses: Tensor, known: Tensor) -> Tensor:
    """A loss for each image, whose mean is that over the batch's known cells or pixels; or zero, if it has none."""
    return (losses * known).flatten(1).sum(1) * len(losses) / known.sum().clamp(min=1)
