"""A trained method as a plain module, which knows its classes and how to prepare an image."""

import logging
import os
import warnings
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from dgbench.common.errors import IF_OLDER
from dgbench.data.decoder import Decoding, UnreadableImage, open_rgb, reading_of, resized, upright_rgb
from dgbench.data.findings import Findings, in_words
from dgbench.data.images import Pixels
from dgbench.methods import Method
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import StoredModel
from dgbench.tasks import Answers, Task
from dgbench.training.calibration import Calibration

log = logging.getLogger(__name__)

_TO_CALIBRATE = (
    "To measure that, repeat the command "
    "that made the run, with any method.alpha that you use here. If that finds it done, first delete the result.json "
    f"of that score. Nothing is trained again. {IF_OLDER}"
)
#: For noise and resampling, which leave the range a little.
_SLACK = 0.5


class TrainedModel(nn.Module):
    """Maps B×3×H×W RGB images, from 0 to 1, to logits; or as its task has it, to values or embeddings.

    Attributes:
        classes: the name of each output.
        image_size: the height and width that it was trained at.
        test_time: its test-time options, such as ConstStyle's alpha.
        temperature: what its logits are divided by. It is 1 if the model is not calibrated.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, method: Method, stored: StoredModel, folder: RunFolder) -> None:
        super().__init__()
        settings = stored.settings
        self.method, self.stored, self.settings, self.folder = method, stored, settings, folder
        self.task = method.context.task
        self.classes = list(stored.classes)
        self.image_size = settings.dataset.size
        self.decoding = Decoding.of(settings.dataset, strict=stored.decoder is not None)
        self.test_time = {name: settings.method.options[name] for name in settings.method.test_time}
        self.temperature = 1.0
        #: What was measured on its sources, if that is stored with it.
        self.calibration: Calibration | None = None
        for name in ("mean", "std"):
            values = torch.tensor(getattr(settings.backbone, name))
            self.register_buffer(name, values.view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            images = self._checked(images)
        return self.task.output(self.method, (images - self.mean) / self.std) / self.temperature

    def calibrated(self) -> Self:
        """Takes the temperature that source validation gave. Only the confidence changes, and no prediction."""
        if self.calibration:
            self.temperature = self.calibration.temperature
        elif type(self.task).temperature is not Task.temperature:
            log.warning(
                "No temperature is stored for this model, so its confidence is not calibrated. %s", _TO_CALIBRATE
            )
        elif type(self.task).facts_of_validation is not Task.facts_of_validation:
            log.warning("No thresholds are stored for this model, so it takes the usual ones. %s", _TO_CALIBRATE)
        return self

    def estimated_accuracy(self, logits: Answers) -> float | None:
        """In percent, from the uncalibrated logits of many images. None if it cannot be told."""
        estimator = self.calibration and self.calibration.estimator
        return estimator.accuracy(logits) if estimator else None

    def preprocess(self, image: str | os.PathLike[str] | Image.Image) -> Tensor:
        """A file or a PIL image as 3×H×W values from 0 to 1, made as its training images were."""
        try:
            rgb = self.open(image)
        except UnreadableImage as reason:
            raise ValueError(f"{image} cannot be read: {reason}.") from reason
        findings = Findings()
        findings.add(reading_of(rgb))
        for warning in in_words([(findings, lambda _: "the one given to preprocess")], self.decoding):
            warnings.warn(warning, stacklevel=2)
        return torch.from_numpy(self.pixels(rgb)).permute(2, 0, 1) / 255

    def open(self, image: str | os.PathLike[str] | Image.Image) -> Image.Image:
        """The first half of `preprocess`: to RGB, at its own size."""
        if isinstance(image, Image.Image):
            return upright_rgb(image, self.decoding)
        return open_rgb(os.fspath(image), self.decoding)

    def pixels(self, rgb: Image.Image) -> Pixels:
        """The second half: to H×W×3 bytes at the model's size."""
        return np.array(resized(rgb, self.image_size, self.settings.dataset.resample))

    def _checked(self, images: Tensor) -> Tensor:
        """At the size that the model was trained at."""
        cure = "Make a batch with torch.stack([model.preprocess(image) for image in images])."
        if not (
            isinstance(images, Tensor) and images.is_floating_point() and images.ndim == 4 and images.shape[1] == 3
        ):
            raise ValueError(f"The model takes a B×3×H×W tensor of values from 0 to 1. {cure}")
        if not images.is_meta and ((images < -_SLACK) | (images > 1 + _SLACK)).any():
            raise ValueError(f"The model takes values from 0 to 1, and normalises them itself. {cure}")
        if images.shape[2:] == self.image_size:
            return images
        return F.interpolate(images, self.image_size, mode=self.settings.dataset.resample, antialias=True)
