"""How a finished run does on each domain: the sources' validation images, and the targets."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgbench.common.errors import IF_OLDER, UserError
from dgbench.data.images import Indices
from dgbench.methods import Method
from dgbench.runs.record import Score
from dgbench.training.assembly import Assembly


@dataclass(frozen=True)
class DomainScore:
    name: str
    held_out: bool
    images: int
    #: In percent; None if the domain has nothing to score.
    accuracy: float | None
    #: Per image, indices into the run's test classes. None in re-identification.
    labels: Indices | None = None
    predictions: Indices | None = None


def source_scores(assembly: Assembly, method: Method) -> Iterator[DomainScore]:
    """Computed here, since the record has only the sources' pooled score."""
    val, task = assembly.sources.val, assembly.task
    for place, name in enumerate(assembly.run.sources):
        own = val.take(val.domains == place)
        if not len(own):
            yield DomainScore(name, False, 0, None)
            continue
        answers = task.predict(method, own)
        accuracy = task.metrics(answers, own, ["accuracy"])["accuracy"]
        per_image = (None, None) if assembly.run.is_retrieval else (own.labels, answers.argmax(1))
        yield DomainScore(name, False, len(own), accuracy, *per_image)


def target_scores(targets: list[str], score: Score, rule: str, predictions: Path | None) -> Iterator[DomainScore]:
    """As recorded. `predictions` is the run's predictions.npz, or None in re-identification."""
    stored = _read(predictions, ["domains", "labels", f"{rule}_predictions"]) if predictions else None
    for place, name in enumerate(targets):
        per_image = [each[stored[0] == place] for each in stored[1:]] if stored else []
        yield DomainScore(name, True, score.parts[name].count, score.parts[name].accuracy, *per_image)


def recorded_answers(rule: str, predictions: Path) -> list[np.ndarray]:
    """Each target image's predicted class, and the confidence in it."""
    return _read(predictions, [f"{rule}_predictions", f"{rule}_confidence"])


def _read(path: Path, names: list[str]) -> list[Indices]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return [arrays[name] for name in names]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise UserError(
            f"{path} is absent or damaged. Delete the result.json beside it, and repeat the run's `dgbench train` "
            f"command, which then only scores it again. {IF_OLDER}"
        ) from None
