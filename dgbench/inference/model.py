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
from dgbench.methods import Method
from dgbench.runs.description import Description
from dgbench.runs.folder import RunFolder
from dgbench.training.stored import Trust

log = logging.getLogger(__name__)

NO_TRUST = (
    "No temperature is stored for this model, so its confidence is not calibrated. To measure one, repeat the command "
    "that made the run, with any method.alpha that you use here. If that finds it done, first delete the result.json "
    f"of that score. Nothing is trained again. {IF_OLDER}"
)
#: For noise and resampling, which leave the range a little.
_SLACK = 0.5


class TrainedModel(nn.Module):
    """Maps B×3×H×W RGB images, from 0 to 1, to logits; or for re-identification, to embeddings.

    Attributes:
        classes: the name of each logit.
        image_size: the height and width that it was trained at.
        test_time: its test-time options, such as ConstStyle's alpha.
        temperature: what its logits are divided by. It is 1 if the model is not calibrated.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, method: Method, description: Description, folder: RunFolder) -> None:
        super().__init__()
        self.method = method
        self.description = description
        self.folder = folder
        self.classes = list(description.classes)
        self.image_size = description.dataset.size
        self.decoding = Decoding.of(description.dataset, strict=description.decoder is not None)
        self.embeds = description.dataset.task == "retrieval"
        self.test_time = {name: description.method.options[name] for name in description.method.test_time}
        self.temperature = 1.0
        #: What was measured on its sources, if that is stored with it.
        self.trust: Trust | None = None
        for name in ("mean", "std"):
            values = torch.tensor(getattr(description.backbone, name))
            self.register_buffer(name, values.view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            images = self._checked(images)
        normalised = self.normalised(images)
        return self.method.embed(normalised) if self.embeds else self.method(normalised) / self.temperature

    def normalised(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def calibrated(self) -> Self:
        """Takes the temperature that source validation gave. Only the confidence changes, and no prediction."""
        if self.trust:
            self.temperature = self.trust.temperature
        elif not self.embeds:
            log.warning("%s", NO_TRUST)
        return self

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
        return self.as_input(rgb)

    def open(self, image: str | os.PathLike[str] | Image.Image) -> Image.Image:
        """The first half of `preprocess`: to RGB, at its own size."""
        if isinstance(image, Image.Image):
            return upright_rgb(image, self.decoding)
        return open_rgb(os.fspath(image), self.decoding)

    def as_input(self, rgb: Image.Image) -> Tensor:
        """The second half of `preprocess`."""
        pixels = np.array(resized(rgb, self.image_size, self.description.dataset.resample))
        return torch.from_numpy(pixels).permute(2, 0, 1) / 255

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
        return F.interpolate(images, self.image_size, mode=self.description.dataset.resample, antialias=True)
