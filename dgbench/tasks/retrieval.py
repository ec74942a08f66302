"""Re-identification: the answers are embeddings, by which each query ranks a gallery."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dgbench.common.errors import UserError
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Mask
from dgbench.data.splits import GALLERY, QUERY, has_match
from dgbench.methods import Method
from dgbench.runs.record import Metrics
from dgbench.tasks.ranking import Ranking, Sightings, rank
from dgbench.tasks.task import Answers, Task


class Retrieval(Task):
    def answer(self, method: Method, images: Tensor) -> Tensor:
        with self.runtime.autocast():
            return method.embed(images).float()

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        metrics = _ranking(answers, images).metrics()
        return {name: metrics[name] for name in names or metrics}

    def loss(self, answers: Answers, images: ImageSet) -> float:
        """The classifier does not know held-out identities, so they have no cross-entropy."""
        return 1 - _ranking(answers, images).metrics()["mAP"] / 100

    def predictions(self, answers: dict[str, Answers], images: ImageSet) -> dict[str, NDArray[np.generic]]:
        queries = _in_role(images, QUERY)
        arrays = {"cameras": images.column("cameras"), "query": queries, "gallery": _in_role(images, GALLERY)}
        for rule, embeddings in answers.items():
            ranking = _ranking(embeddings, images)
            first_match, average_precision = np.zeros(len(images), np.int64), np.full(len(images), np.nan)
            first_match[queries], average_precision[queries] = ranking.first_match, ranking.average_precision
            arrays |= {f"{rule}_first_match": first_match, f"{rule}_average_precision": average_precision}
        return arrays

    def trivial_accuracy(self, images: ImageSet) -> tuple[float, str]:
        return 100 / len(np.unique(images.labels)), "guessing the identity"

    def check(self, images: ImageSet, description: str) -> None:
        if not has_match(images.labels, images.column("cameras"), images.column("roles")).any():
            raise UserError(
                f"In {description}, no query has a match from another camera, so nothing could be scored. "
                "Check that the copy is whole, and that its files are named <identity>_c<camera>...jpg."
            )


def _in_role(images: ImageSet, role: int) -> Mask:
    return images.column("roles") & role > 0


def _ranking(embeddings: Answers, images: ImageSet) -> Ranking:
    cameras = images.column("cameras")
    query, gallery = (
        Sightings(embeddings[chosen], images.labels[chosen], cameras[chosen])
        for chosen in (_in_role(images, QUERY), _in_role(images, GALLERY))
    )
    return rank(query, gallery)
