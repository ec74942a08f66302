"""Ranks a gallery for each query, under the standard single-query protocol of re-identification."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgbench.data.images import Indices

RANKS = (1, 5, 10)
_PAIRS_PER_CHUNK = 1 << 22
_LAST_AND_NO_MATCH = 0xFFFFFFFE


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
