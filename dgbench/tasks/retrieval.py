"""Re-identification: the answers are embeddings, by which each single query ranks a gallery."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError, listing
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices, Mask
from dgbench.data.splits import GALLERY, QUERY, has_match
from dgbench.data.table import Domain, class_union
from dgbench.runs.record import Metrics
from dgbench.tasks.base import Answers, Split, Task

if TYPE_CHECKING:
    from torch import Tensor

    from dgbench.methods import Method

RANKS = (1, 5, 10)
_PAIRS_PER_CHUNK = 1 << 22
_LAST_AND_NO_MATCH = 0xFFFFFFFE


class Retrieval(Task):
    title = "re-identification"
    output_name = "embeddings"
    label_noun = "identity"

    def classes(self, sources: Sequence[Domain]) -> list[str]:
        return [domain.classes[label] for domain in sources for label in np.unique(domain.labels[domain.train])]

    def label_names(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> list[str]:
        """Validation and the targets have identities of their own."""
        return list(classes) if split == "train" else class_union(domains)

    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:
        names = listing(domain.name for domain in domains)
        if any(domain.roles is None for domain in domains):
            raise UserError(
                f"Re-identification needs cameras, queries and a gallery, which {names} lacks. Set dataset=reid."
            )
        if len(classes) < 2:
            raise UserError(f"The sources ({names}) train on one identity. Training needs two, so check the copy.")

    def check_images(self, images: ImageSet, description: str) -> None:
        if not has_match(images.labels, images.column("cameras"), images.column("roles")).any():
            raise UserError(
                f"In {description}, no query has a match from another camera, so nothing could be scored. "
                "Check that the copy is whole, and that its files are named <identity>_c<camera>...jpg."
            )

    def output(self, method: "Method", images: "Tensor") -> "Tensor":
        return method.embed(images)

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        metrics = _ranking(answers, images).metrics()
        return {name: metrics[name] for name in names or metrics}

    def loss(self, answers: Answers, images: ImageSet) -> float:
        """The classifier does not know held-out identities, so they have no cross-entropy."""
        return 1 - _ranking(answers, images).metrics()["mAP"] / 100

    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        return 100 / len(np.unique(images.labels)), "guessing the identity"

    def stored_labels(self, images: ImageSet) -> dict[str, NDArray[Any]]:
        roles = {"query": _in_role(images, QUERY), "gallery": _in_role(images, GALLERY)}
        return {"labels": images.labels, "cameras": images.column("cameras"), **roles}

    def stored_predictions(self, answers: Answers, images: ImageSet) -> dict[str, NDArray[Any]]:
        ranking, queries = _ranking(answers, images), _in_role(images, QUERY)
        first_match, average_precision = np.zeros(len(images), np.int64), np.full(len(images), np.nan)
        first_match[queries], average_precision[queries] = ranking.first_match, ranking.average_precision
        return {"first_match": first_match, "average_precision": average_precision}

    def exported(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"classes": None}  # the identities that it trained on are nobody's business


def _in_role(images: ImageSet, role: int) -> Mask:
    return images.column("roles") & role > 0


def _ranking(embeddings: Answers, images: ImageSet) -> "Ranking":
    cameras = images.column("cameras")
    query, gallery = (
        Sightings(embeddings[chosen], images.labels[chosen], cameras[chosen])
        for chosen in (_in_role(images, QUERY), _in_role(images, GALLERY))
    )
    return rank(query, gallery)


@dataclass(frozen=True)
class Sightings:
    features: NDArray[np.floating]
    identities: Indices
    cameras: Indices


@dataclass(frozen=True)
class Ranking:
    #: Per query, the rank of its first true match, from 1; or 0 if it has none, and so is not scored.
    first_match: Indices
    average_precision: NDArray[np.float64]

    def metrics(self) -> dict[str, float]:
        """In percent."""
        scored = self.first_match > 0
        ranks = {f"R{rank}": 100 * float(np.mean(self.first_match[scored] <= rank)) for rank in RANKS}
        return {"accuracy": ranks["R1"], "mAP": 100 * float(self.average_precision[scored].mean()), **ranks}


def rank(query: Sightings, gallery: Sightings) -> Ranking:
    """By cosine distance, without the gallery's images of the query's identity from the query's camera.

    A tie counts against the match, so that collapsed features can't profit from the gallery's order.
    """
    count = len(query.identities)
    first_match, average_precision = np.zeros(count, np.int64), np.full(count, np.nan)
    queries, candidates = _unit_length(query.features), _unit_length(gallery.features)
    size = max(1, _PAIRS_PER_CHUNK // len(candidates))
    for start in range(0, count, size):
        chunk = slice(start, start + size)
        distances = np.maximum(1 - queries[chunk] @ candidates.T, 0)
        matches = query.identities[chunk, None] == gallery.identities
        # The bits of a non-negative float sort as it does, and leave one spare to mark the matches.
        # Sorting these keys is several times faster than an argsort.
        keys = distances.view(np.uint32) << 1 | matches
        keys[matches & (query.cameras[chunk, None] == gallery.cameras)] = _LAST_AND_NO_MATCH
        keys.sort(axis=1)
        rows, places = np.nonzero(keys & 1)
        found, firsts, totals = np.unique(rows, return_index=True, return_counts=True)
        precisions = (np.arange(len(rows)) - np.repeat(firsts, totals) + 1) / (places + 1)
        first_match[start + found] = places[firsts] + 1
        average_precision[start + found] = np.bincount(rows, precisions)[found] / totals
    return Ranking(first_match, average_precision)


def _unit_length(features: NDArray[np.floating]) -> NDArray[np.float32]:
    values = features.astype(np.float32)
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(min=1e-12)
