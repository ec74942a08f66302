"""Labels image files: as the rows of a CSV, or with a mask for each."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from dgbench.adapters import Adapter
from dgbench.common.console import counting
from dgbench.common.errors import UserError, listing
from dgbench.common.files import replacing, require_writable
from dgbench.common.settings import AdaptSettings
from dgbench.common.text import never_a_formula
from dgbench.data.cache import cores
from dgbench.data.decoder import Reading, UnreadableImage, reading_of
from dgbench.data.findings import Findings, in_words, require_settled
from dgbench.data.images import Indices, Pixels
from dgbench.data.names import readable
from dgbench.inference.model import TrainedModel
from dgbench.methods import Method
from dgbench.tasks import Answers
from dgbench.training.adapting import adapted_to_one_site, require_adaptable, shuffled_batches
from dgbench.training.building import placed
from dgbench.training.device import Runtime
from dgbench.training.scoring import Scorer

log = logging.getLogger(__name__)

#: To estimate the accuracy from.
_MOST_LOGITS_KEPT = 10_000_000


class Labelling:
    def __init__(self, model: TrainedModel, folder: Path, names: Sequence[str], runtime: Runtime) -> None:
        """`names` are absolute, or relative to `folder`."""
        self.model, self.scorer = placed(model, runtime), Scorer(model.settings, runtime)
        self.folder, self.names = folder, names
        #: By each file's place: how it was read, or why it cannot be.
        self._readings: dict[int, Reading | str] = {}
        self._sizes: dict[int, tuple[int, int]] = {}

    def rows(self, adapt: AdaptSettings | None = None, usual_mix: bool = False) -> Iterator[list[object]]:
        """The header, and a row for each file. They come one by one, since together they may not fit in memory."""
        task, classes = self.model.task, self.model.classes
        columns = task.columns(classes)
        yield ["image", *columns, "problem"]
        for index, answer in enumerate(self._adapted(adapt, usual_mix)[0] if adapt else self._plain()):
            reading = self._readings[index]
            cells = [*[""] * len(columns), reading] if isinstance(reading, str) else [*task.row(answer, classes), ""]
            yield [never_a_formula(cell) for cell in (readable(self.names[index]), *cells)]
        self._say_how_they_were_read()

    def write_masks(self, output: Path) -> int:
        """Returns how many. Each is written as it is made, and no file is replaced."""
        files = self._mask_files(output)
        require_writable(output, "output")
        for index, answer in enumerate(self._plain()):
            if index in self._sizes:
                with replacing(files[index]) as file:
                    self.model.task.picture(answer, self._sizes[index]).save(file, "PNG")
        self._say_how_they_were_read()
        return len(self._sizes)

    def _mask_files(self, output: Path) -> list[Path]:
        """`a.jpg` gives `a.png`; or beside another `a`, `a.jpg.png`."""
        paths = [Path(os.path.abspath(self.folder / name)) for name in self.names]  # noqa: PTH100  (keeps links)
        start = os.path.commonpath([os.path.abspath(self.folder), *(path.parent for path in paths)])  # noqa: PTH100
        short = [output / path.relative_to(start).with_suffix(".png") for path in paths]
        uses = Counter(str(file).casefold() for file in short)
        files = [
            file if uses[str(file).casefold()] == 1 else file.with_name(f"{path.name}.png")
            for file, path in zip(short, paths, strict=True)
        ]
        if twice := [file for file, count in Counter(files).items() if count > 1]:
            raise UserError(f"Two images would have the mask {twice[0]}. Rename one of them.")
        if taken := next((file for file in files if os.path.lexists(file)), None):
            raise UserError(f"{taken} exists, and may be a true mask. Name a new folder as output.")
        return files

    def adapted_method(self, adapt: AdaptSettings, usual_mix: bool) -> Method:
        """One that labels any image by itself, as the adapter would after these."""
        adapter = self._adapted(adapt, usual_mix)[1]
        self._say_how_they_were_read()
        if adapter is None:
            raise UserError(f"adapt={adapt.name} was set aside for these images. Give more, or leave out adapt.")
        with torch.no_grad():
            return adapter.settled(self.scorer.preprocess(pixels) for _, pixels in self._shuffled(adapt)).eval()

    def _plain(self) -> Iterator[Answers]:
        """One for each file, also if it cannot be read."""
        model, order = self.model, self.scorer.batches(len(self.names), self.model.image_size)
        stride, kept = 1 + len(self.names) * len(model.classes) // _MOST_LOGITS_KEPT, []
        for batch, (usable, pixels) in zip(order, self._read(order), strict=True):
            answers = {}
            if len(usable):
                given = (
                    self.scorer.answer(partial(model.task.output, model.method), self.scorer.preprocess(pixels))
                    .cpu()
                    .numpy()
                )
                answers = dict(zip(usable, given / model.temperature, strict=True))
                kept += [given[usable % stride == 0]] if model.calibration and model.calibration.estimator else []
            yield from (answers.get(index, np.empty(0, np.float32)) for index in batch)
        if kept:
            self._say_how_accurate(np.concatenate(kept))

    def _adapted(self, adapt: AdaptSettings, usual_mix: bool) -> tuple[Answers, Adapter | None]:
        model, doubted = self.model, None if usual_mix else "These images"
        require_adaptable(model.method, adapt)
        answers, adapter = adapted_to_one_site(
            self.scorer, model.method, self._shuffled(adapt), len(self.names), adapt, adapt.candidates[0], doubted
        )
        return answers if adapter else answers / model.temperature, adapter  # which was measured without adapting

    def _shuffled(self, adapt: AdaptSettings) -> Iterator[tuple[Indices, Pixels]]:
        order = shuffled_batches(len(self.names), adapt.batch_size, self.model.settings.seed)
        return ((usable, pixels) for usable, pixels in self._read(order) if len(usable))

    def _say_how_accurate(self, logits: Answers) -> None:
        assert self.model.calibration is not None
        estimator, accuracy = self.model.calibration.estimator, self.model.estimated_accuracy(logits)
        if estimator is None or accuracy is None:
            log.info("These are too few images to estimate the accuracy on.")
            return
        log.info(
            "Estimated accuracy: %.0f%%. On %d held-out sources, such an estimate was off by %.1f points on average. "
            "It assumes that these images are from one site, and show the model's classes%s.",
            *(
                accuracy,
                estimator.domains,
                estimator.error,
                " in about their usual mix" * (estimator.way == "transport"),
            ),
        )

    def _read(self, order: Sequence[Indices]) -> Iterator[tuple[Indices, Pixels]]:
        """Of each batch, the files that can be read, and their pixels."""
        with ThreadPoolExecutor(cores()) as pool, counting("Labelling", len(self.names)) as advance:
            for batch in order:
                opened = zip(batch.tolist(), pool.map(self._open, batch.tolist()), strict=True)
                usable = {index: pixels for index, pixels in opened if pixels is not None}
                yield np.array([*usable], np.int64), np.array([*usable.values()])
                advance(len(batch))

    def _open(self, index: int) -> Pixels | None:
        try:
            rgb = self.model.open(self.folder / self.names[index])
        except UnreadableImage as error:
            self._readings[index] = str(error)
            return None
        self._readings[index], self._sizes[index] = reading_of(rgb), rgb.size
        return self.model.pixels(rgb)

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
            require_settled(named, replace(decoding, value_range=None) if self.model.stored.fitted_range else decoding)
        for warning in in_words(named, decoding):
            log.warning("%s", warning)
