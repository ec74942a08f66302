"""Labels image files, as the rows of a CSV."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dgbench.common.console import counting
from dgbench.common.devices import memory_format
from dgbench.common.errors import UserError, listing
from dgbench.common.settings import AdaptSettings
from dgbench.common.text import never_a_formula
from dgbench.data.cache import cores
from dgbench.data.decoder import Reading, UnreadableImage, reading_of
from dgbench.data.findings import Findings, in_words, require_settled
from dgbench.data.images import Indices
from dgbench.data.names import readable
from dgbench.inference.class_mix import forces_a_mix, say_not_adapted
from dgbench.inference.model import TrainedModel
from dgbench.tasks.classification import as_answers
from dgbench.tasks.task import images_per_batch
from dgbench.training.adapting import needs_usual_mix, new_adapter, shuffled_batches
from dgbench.training.device import Runtime

log = logging.getLogger(__name__)


class Labelling:
    def __init__(self, model: TrainedModel, folder: Path, names: Sequence[str], runtime: Runtime) -> None:
        """`names` are absolute, or relative to `folder`."""
        self.model = model.to(runtime.device, memory_format=memory_format(runtime.device))  # type: ignore[call-overload]
        self.folder, self.names, self.runtime = folder, names, runtime
        #: By each file's place: how it was read, or why it cannot be.
        self._readings: dict[int, Reading | str] = {}

    @torch.no_grad()
    def rows(self, adapt: AdaptSettings | None = None, usual_mix: bool = False) -> Iterator[list[object]]:
        """The header, and a row for each file. They come one by one, since together they may not fit in memory."""
        classes = self.model.classes
        yield ["image", "prediction", "confidence", *(f"p({name})" for name in classes), "problem"]
        for index, logits in self._adapted(adapt, usual_mix) if adapt else self._plain():
            name, reading = never_a_formula(readable(self.names[index])), self._readings[index]
            if isinstance(reading, str):
                yield [name, *[""] * (2 + len(classes)), never_a_formula(reading)]
            else:
                probabilities = logits.softmax(0).tolist()
                numbers = [f"{value:.6g}" for value in (max(probabilities), *probabilities)]
                yield [name, never_a_formula(classes[int(logits.argmax())]), *numbers, ""]
        self._say_how_they_were_read()

    def _plain(self) -> Iterator[tuple[int, Tensor]]:
        count, size = len(self.names), images_per_batch(self.model.image_size, self.runtime)
        for batch, usable, images in self._read(np.split(np.arange(count), range(size, count, size))):
            logits = torch.zeros(len(batch), len(self.model.classes))
            if images is not None:
                logits[usable - batch[0]] = self.model(images).cpu()
            yield from zip(batch.tolist(), logits, strict=True)

    def _adapted(self, adapt: AdaptSettings, usual_mix: bool) -> Iterator[tuple[int, Tensor]]:
        model, count = self.model, len(self.names)
        torch.manual_seed(model.description.seed)  # for an adapter that draws at random
        adapter = new_adapter(model.method, adapt, adapt.candidates[0])
        adapted, plain = torch.zeros(2, count, len(model.classes))
        is_in_doubt = needs_usual_mix(model.method, adapt) and not usual_mix
        for _, usable, images in self._read(shuffled_batches(count, adapt.batch_size, model.description.seed)):
            if images is None:
                continue
            if is_in_doubt or len(images) == 1:
                plain[usable] = adapted[usable] = as_answers(model(images)).cpu()
            if len(images) > 1:  # one image has no statistics
                adapted[usable] = as_answers(adapter(model.normalised(images))).cpu()
        if not adapted.isfinite().all():
            raise UserError("The adapter diverged. Give it a lower rate, or leave out adapt.")
        read = [index for index, reading in self._readings.items() if not isinstance(reading, str)]
        if is_in_doubt and read and forces_a_mix(plain[read].numpy(), adapted[read].numpy()):
            say_not_adapted(adapt.name, "These images")
            adapted = plain
        return ((index, adapted[index]) for index in range(count))

    def _read(self, batches: Sequence[Indices]) -> Iterator[tuple[Indices, Indices, Tensor | None]]:
        """Each batch, those of its files that can be read, and their images on the device."""
        device = self.runtime.device
        with ThreadPoolExecutor(cores()) as pool, counting("Labelling", len(self.names)) as advance:
            for batch in batches:
                opened = zip(batch.tolist(), pool.map(self._open, batch.tolist()), strict=True)
                usable = {index: image for index, image in opened if image is not None}
                images = (
                    torch.stack([*usable.values()]).to(device, memory_format=memory_format(device)) if usable else None
                )
                yield batch, np.array([*usable]), images
                advance(len(batch))

    def _open(self, index: int) -> Tensor | None:
        try:
            rgb = self.model.open(self.folder / self.names[index])
        except UnreadableImage as error:
            self._readings[index] = str(error)
            return None
        self._readings[index] = reading_of(rgb)
        return self.model.as_input(rgb)

    def _say_how_they_were_read(self) -> None:
        findings, unreadable, count = Findings(), [], len(self.names)
        for index, name in enumerate(self.names):
            findings.add(reading := self._readings[index])
            if isinstance(reading, str):
                unreadable.append(f"{readable(name)} ({reading})")
        if len(unreadable) == count:
            raise UserError(f"No file can be read: {listing(unreadable)}. Name other images.")
        if unreadable:
            log.warning(
                "%d of %d files cannot be read, and have no label: %s", len(unreadable), count, listing(unreadable)
            )
        named, decoding = [(findings, lambda index: readable(self.names[index]))], self.model.decoding
        if decoding.strict:
            require_settled(
                named, replace(decoding, value_range=None) if self.model.description.fitted_range else decoding
            )
        for warning in in_words(named, decoding):
            log.warning("%s", warning)
