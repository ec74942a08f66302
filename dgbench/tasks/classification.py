"""Classification: the answers are logits, since the probabilities of a sure model round to 0 and 1."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError, caution, listing
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.data.names import not_among
from dgbench.data.table import Domain, class_union
from dgbench.runs.record import Metrics
from dgbench.tasks.base import Answers, Details, Split, Task
from dgbench.tasks.metrics import METRICS, accuracy_interval, calibration_error, fit_temperature, probabilities_of

#: Past this many numbers per rule, only each image's prediction and confidence are stored.
MAX_STORED_PROBABILITIES = 10_000_000


class Classification(Task):
    title = "classification"
    names_one_class = True

    def classes(self, sources: Sequence[Domain]) -> list[str]:
        return class_union(sources)

    def label_names(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> list[str]:
        """Classes are matched by name. Those that the model lacks come last, and their images count as errors."""
        return [*classes, *not_among(class_union(domains), classes)]

    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:
        names, own = listing(domain.name for domain in domains), class_union(domains)
        if any(domain.roles is not None for domain in domains):
            raise UserError(
                f"The images of {names} are for re-identification. Name another dataset, or train with task=retrieval."
            )
        if len(classes) < 2:
            raise UserError(
                f"The sources ({names}) hold only the class {listing(classes)}. "
                "Training needs two, so add a class or change sources."
            )
        if not_among(own, classes) == own:
            raise UserError(
                f"{names} (classes {listing(own)}) shares no class with the sources (classes {listing(classes)}). "
                "Check that the tree is <domain>/<class>/<image>, and that the classes are spelt alike."
            )

    def check_training(
        self, train: ImageSet, scored: Mapping[str, ImageSet], names: Sequence[str], is_whole: bool
    ) -> None:
        trained, known = set(train.labels.tolist()), len(class_union(train.members))
        untrained = [name for label, name in enumerate(names[:known]) if label not in trained]
        for what, images in scored.items():
            if len(images) and trained.isdisjoint(images.labels.tolist()):
                raise UserError(
                    f"No {what} image is of a class that any training image has, but only of "
                    f"{listing([*untrained, *names[known:]])}. If those images are unlabelled, sort them into classes "
                    "or move them out of the dataset."
                )
        if names[known:]:
            caution(
                f"No source has the class {listing(names[known:])}, so those held-out images count as errors. "
                "Check its spelling, or remove those images."
            )
        if untrained and is_whole:  # a share that was asked for may lack a class
            caution(
                f"No training image has the class {listing(untrained)}, so all its images count as errors. "
                "If it is a folder of unlabelled images, sort them into classes or move them out of the dataset."
            )

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        return {name: METRICS[name](answers, images.labels) for name in names or METRICS}

    def loss(self, answers: Answers, images: ImageSet) -> float:
        of_true_class = probabilities_of(answers)[np.arange(len(images)), images.labels]
        return float(-np.log(of_true_class.clip(min=np.finfo(np.float32).tiny)).mean())

    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        return 100 * np.bincount(images.labels).max() / len(images), "always naming the commonest class"

    def temperature(self, answers: Answers, images: ImageSet) -> float:
        return fit_temperature(answers, images.labels)

    def details(self, answers: Answers, calibrated: Answers | None, images: ImageSet, names: Sequence[str]) -> Details:
        right, groups = answers.argmax(1) == images.labels, _groups(images)
        low, high = accuracy_interval(right, groups)
        over = "images" if groups is None else "groups"
        by_class = {f"recall({name})": right[images.labels == label] for label, name in enumerate(names)}
        return {
            f"The accuracy's 95% interval over {over}, and the error of the calibrated confidence": {
                "accuracy_low": low,
                "accuracy_high": high,
                "groups": None if groups is None else len(np.unique(groups)),
                "calibrated_error": None if calibrated is None else calibration_error(calibrated, images.labels),
            },
            "Recall of each class": {
                key: 100 * float(own.mean()) if len(own) else None for key, own in by_class.items()
            },
        }

    def stored_predictions(self, answers: Answers, images: ImageSet) -> dict[str, NDArray[Any]]:
        probabilities = probabilities_of(answers)
        arrays = {"predictions": answers.argmax(1), "confidence": probabilities.max(1)}
        return arrays | ({"probabilities": probabilities} if probabilities.size <= MAX_STORED_PROBABILITIES else {})

    def columns(self, classes: Sequence[str]) -> list[str]:
        return ["prediction", "confidence", *(f"p({name})" for name in classes)]

    def row(self, answer: Answers, classes: Sequence[str]) -> list[str]:
        probabilities = probabilities_of(answer).tolist()
        return [classes[int(answer.argmax())], *(f"{value:.6g}" for value in (max(probabilities), *probabilities))]

    def verdict(self, answer: Answers, label: Any, names: Sequence[str]) -> dict[str, str]:
        return {
            "label": names[label],
            "prediction": names[int(answer.argmax())],
            "correct": "yes" if label == answer.argmax() else "no",
            "confidence": f"{probabilities_of(answer).max():.6g}",
        }


def _groups(images: ImageSet) -> Indices | None:
    """An image without a group is one of its own."""
    groups = images.column("groups") + images.column("patients")  # a dataset has one or the other
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.where(groups == 0, len(groups) + np.arange(len(groups)), numbers) if groups.any() else None
