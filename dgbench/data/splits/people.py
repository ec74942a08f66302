"""Splits and subsets for re-identification, where an image can be scored only if another camera saw its person."""

import numpy as np

from dgbench.data.images.sources import Indices, Mask
from dgbench.data.splits.stratified import VALIDATION_SHARE

#: An image's roles, as bits. Those of the training folder have both, so that each validates against all others.
QUERY = 1
GALLERY = 2

_IMAGES_PER_PERSON_IN_A_SUBSET = 4


def has_match(identities: Indices, cameras: Indices, roles: Indices) -> Mask:
    """The queries whose person the gallery shows through another camera."""
    if not len(identities):
        return np.zeros(0, bool)
    person, camera = (np.unique(column, return_inverse=True)[1] for column in (identities, cameras))
    sightings = np.zeros((person.max() + 1, camera.max() + 1), np.int64)
    np.add.at(sightings, (person, camera), roles & GALLERY > 0)
    return (roles & QUERY > 0) & (sightings.sum(1)[person] > sightings[person, camera])


def hold_out_people(indices: Indices, identities: Indices, cameras: Indices, roles: Indices) -> tuple[Indices, Indices]:
    """Split `indices` into train, and a fixed tenth of the people whom several cameras saw; at least two."""
    own = identities[indices]
    candidates = np.unique(own[has_match(own, cameras[indices], roles[indices])])
    # RandomState, since numpy promises that its stream never changes.
    held = np.random.RandomState(0).permutation(candidates)[: max(2, round(len(candidates) * VALIDATION_SHARE))]
    validates = np.isin(own, held)
    return indices[~validates], indices[validates]


def matched_subset(indices: Indices, identities: Indices, cameras: Indices, roles: Indices, limit: int) -> Indices:
    """At most `limit` of `indices`: for one person after another, a query and a few of its matches."""
    if len(indices) <= limit:
        return indices
    queries = indices[has_match(identities[indices], cameras[indices], roles[indices])]
    gallery = indices[roles[indices] & GALLERY > 0]
    chosen = []
    for query in queries[np.unique(identities[queries], return_index=True)[1]][:limit]:
        matches = gallery[(identities[gallery] == identities[query]) & (cameras[gallery] != cameras[query])]
        chosen += [query, *matches[: _IMAGES_PER_PERSON_IN_A_SUBSET - 1]]
    return np.sort(chosen[:limit]) if chosen else indices[:limit]
