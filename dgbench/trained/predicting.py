"""Labels image files, as CSV."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from dgbench.console import counting
from dgbench.data.images.cache import cores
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
    unreadable = []
    for name, answer in zip(map(readable, names), _answers(model, [folder / n for n in names], runtime), strict=True):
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
    return csv_text(rows)


def _answers(model: TrainedModel, files: Sequence[Path], runtime: Runtime) -> Iterator[Tensor | str]:
    """Each file's probabilities, or why it cannot be read."""

    def read(file: Path) -> Tensor | str:
        try:
            return model.preprocess(file)
        except ValueError as error:
            return str(error.__cause__ or error)

    model.to(runtime.device)
    size = images_per_batch(model.image_size, runtime)
    with ThreadPoolExecutor(cores()) as pool, counting("Labelling", len(files)) as advance:
        for start in range(0, len(files), size):
            images = list(pool.map(read, files[start : start + size]))
            rows: Iterator[Tensor] = iter(())
            if usable := [image for image in images if isinstance(image, Tensor)]:
                batch = torch.stack(usable).to(runtime.device, memory_format=torch.channels_last)
                with torch.no_grad():
                    rows = iter(model(batch).softmax(1).cpu())
            yield from (image if isinstance(image, str) else next(rows) for image in images)
            advance(len(images))
