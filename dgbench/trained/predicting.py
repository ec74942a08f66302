"""Labels image files, as CSV."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgbench.console import counting
from dgbench.data.images.cache import cores
from dgbench.data.images.decode import UnreadableImage
from dgbench.data.images.losses import Findings, Reading, in_words, reading_of
from dgbench.data.images.sources import Indices
from dgbench.data.names import readable
from dgbench.engine.adapting import new_adapter, shuffled_batches
from dgbench.engine.device import Runtime
from dgbench.engine.tasks.task import images_per_batch
from dgbench.errors import UserError, listing
from dgbench.plain_text import csv_text
from dgbench.settings import AdaptSettings
from dgbench.trained.distances import familiarity_cells, measuring, say_how_far
from dgbench.trained.model import TrainedModel

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    probabilities: np.ndarray
    #: None if the model has no statistics of its sources.
    distance: float | None


def label_images(
    model: TrainedModel, folder: Path, names: Sequence[str], runtime: Runtime, adapt: AdaptSettings | None = None
) -> str:
    """A line for each file. One that cannot be read has the reason in place of numbers."""
    answers, findings = _answers(model, [folder / name for name in names], runtime, adapt)
    unreadable = [
        f"{readable(name)} ({each})" for name, each in zip(names, answers, strict=True) if isinstance(each, str)
    ]
    if len(unreadable) == len(names):
        raise UserError(f"No file can be read: {listing(unreadable)}. Name other images.")
    if unreadable:
        log.warning(
            "%d of %d files cannot be read, and have no label: %s", len(unreadable), len(names), listing(unreadable)
        )
    for warning in in_words([(findings, lambda index: readable(names[index]))], model.decoding):
        log.warning("%s", warning)
    if model.trust:
        say_how_far(np.array([each.distance for each in answers if isinstance(each, Answer)]), model.trust)
    probabilities = [f"p({name})" for name in model.classes]
    header = ["image", "prediction", "confidence", *probabilities, "problem", "distance", "unfamiliar"]
    return csv_text(
        [header, *([readable(name), *_cells(model, each)] for name, each in zip(names, answers, strict=True))]
    )


def _cells(model: TrainedModel, answer: Answer | str) -> list[str]:
    if isinstance(answer, str):
        return [*[""] * (2 + len(model.classes)), answer, "", ""]
    probabilities, distance = answer
    numbers = [f"{value:.6g}" for value in (probabilities.max(), *probabilities)]
    familiarity = familiarity_cells(distance, model.trust).values()
    return [model.classes[probabilities.argmax()], *numbers, "", *familiarity]


@torch.no_grad()
def _answers(
    model: TrainedModel, files: Sequence[Path], runtime: Runtime, adapt: AdaptSettings | None
) -> tuple[list[Answer | str], Findings]:
    """Each file's answer, or why it cannot be read; and how they were read."""
    model.to(runtime.device)
    size, adapter = images_per_batch(model.image_size, runtime), None
    batches = np.split(np.arange(len(files)), range(size, len(files), size))
    if adapt:
        adapter = new_adapter(model.method, adapt, adapt.candidates[0])
        batches = shuffled_batches(len(files), adapt.batch_size, model.description.seed)
        if len(files) < adapt.batch_size:
            log.warning("An adapter has little to go on in %d images. Give it more, or leave out adapt.", len(files))

    answers: dict[int, Answer | str] = {}
    readings: dict[int, Reading | str] = {}
    for batch in _read(model, files, batches):
        readings |= {index: reading for index, (_, reading) in batch.items()}
        answers |= {index: image for index, (image, _) in batch.items() if isinstance(image, str)}
        if usable := {index: image for index, (image, _) in batch.items() if isinstance(image, Tensor)}:
            images = torch.stack(list(usable.values())).to(runtime.device, memory_format=torch.channels_last)
            answers |= dict(zip(usable, _label(model, images, adapter), strict=True))
    findings = Findings()
    for index in range(len(files)):
        findings.add(readings[index])
    return [answers[index] for index in range(len(files))], findings


def _label(model: TrainedModel, images: Tensor, adapter: Callable[[Tensor], Tensor] | None) -> list[Answer]:
    with measuring(model) as distances:
        logits = model(images)
    if adapter and len(images) > 1:  # one image has no statistics
        logits = adapter(model.normalised(images))
        if not logits.isfinite().all():
            raise UserError("The adapter diverged. Give it a lower rate, or leave out adapt.")
    rows = logits.softmax(1).cpu().numpy()
    return [Answer(row, distances[place] if distances else None) for place, row in enumerate(rows)]


def _read(
    model: TrainedModel, files: Sequence[Path], batches: Sequence[Indices]
) -> Iterator[dict[int, tuple[Tensor | str, Reading | str]]]:
    def read(index: int) -> tuple[Tensor | str, Reading | str]:
        try:
            rgb = model.open(files[index])
        except UnreadableImage as error:
            return str(error), str(error)
        return model.as_input(rgb), reading_of(rgb)

    with ThreadPoolExecutor(cores()) as pool, counting("Labelling", len(files)) as advance:
        for batch in batches:
            yield dict(zip(batch.tolist(), pool.map(read, batch), strict=True))
            advance(len(batch))
