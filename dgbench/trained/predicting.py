"""Labels image files, as CSV."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from dgbench.console import counting
from dgbench.data.images.cache import cores
from dgbench.data.images.decode import UnreadableImage
from dgbench.data.images.losses import Findings, Reading, in_words, reading_of
from dgbench.data.names import readable
from dgbench.engine.device import Runtime
from dgbench.engine.tasks.task import images_per_batch
from dgbench.errors import UserError, listing
from dgbench.plain_text import csv_text
from dgbench.trained.model import TrainedModel

log = logging.getLogger(__name__)


def label_images(model: TrainedModel, folder: Path, names: Sequence[str], runtime: Runtime) -> str:
    """A line for each file. One that cannot be read has the reason in place of numbers."""
    rows = [["image", "prediction", "confidence", *(f"p({name})" for name in model.classes), "problem"]]
    unreadable, findings = [], Findings()
    answers = _answers(model, [folder / name for name in names], runtime, findings)
    for name, answer in zip(map(readable, names), answers, strict=True):
        if isinstance(answer, str):
            unreadable.append(f"{name} ({answer})")
            cells = [*[""] * (2 + len(model.classes)), answer]
        else:
            numbers = [f"{value:.6g}" for value in (answer.max().item(), *answer.tolist())]
            cells = [model.classes[int(answer.argmax())], *numbers, ""]
        rows.append([name, *cells])
    if len(unreadable) == len(names):
        raise UserError(f"No file can be read: {listing(unreadable)}. Name other images.")
    if unreadable:
        log.warning(
            "%d of %d files cannot be read, and have no label: %s", len(unreadable), len(names), listing(unreadable)
        )
    for warning in in_words([(findings, lambda index: readable(names[index]))]):
        log.warning("%s", warning)
    return csv_text(rows)


def _answers(
    model: TrainedModel, files: Sequence[Path], runtime: Runtime, findings: Findings
) -> Iterator[Tensor | str]:
    """Each file's probabilities, or why it cannot be read. Adds to `findings` how each was read."""

    def read(file: Path) -> tuple[Tensor | str, Reading | str]:
        try:
            rgb = model.open(file)
        except UnreadableImage as error:
            return str(error), str(error)
        return model.as_input(rgb), reading_of(rgb)

    model.to(runtime.device)
    size = images_per_batch(model.image_size, runtime)
    with ThreadPoolExecutor(cores()) as pool, counting("Labelling", len(files)) as advance:
        for start in range(0, len(files), size):
            images = []
            for image, outcome in pool.map(read, files[start : start + size]):
                images.append(image)
                findings.add(outcome)
            rows: Iterator[Tensor] = iter(())
            if usable := [image for image in images if isinstance(image, Tensor)]:
                batch = torch.stack(usable).to(runtime.device, memory_format=torch.channels_last)
                with torch.no_grad():
                    rows = iter(model(batch).softmax(1).cpu())
            yield from (image if isinstance(image, str) else next(rows) for image in images)
            advance(len(images))
