import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.tasks import retrieval as ranking
from dgbench.tasks.retrieval import Sightings, rank

REFERENCE = Path(__file__).parents[1] / "fixtures" / "reference-vectors" / "reid-ranking.npz"


def random_sightings(count, people, width, random):
    return Sightings(
        random.normal(size=(count, width)), random.integers(people, size=count), random.integers(3, size=count)
    )


@pytest.mark.parametrize("pairs_per_chunk", [1 << 22, 50_000])
def test_it_gives_torchreids_figures(monkeypatch, pairs_per_chunk):
    monkeypatch.setattr(ranking, "_PAIRS_PER_CHUNK", pairs_per_chunk)
    reference = np.load(REFERENCE)
    sides = (
        Sightings(*(reference[f"{side}_{each}"] for each in ("features", "ids", "cameras")))
        for side in ("query", "gallery")
    )
    metrics = rank(*sides).metrics()
    expected = [float(reference["mAP"]), *reference["cmc"][[0, 4, 9]]]
    assert [metrics[name] / 100 for name in ("mAP", "R1", "R5", "R10")] == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 1000))
def test_it_equals_ranking_each_query_by_itself(seed):
    random = np.random.default_rng(seed)
    query, gallery = random_sightings(6, 8, 4, random), random_sightings(15, 8, 4, random)
    found = rank(query, gallery)
    for index, (features, person, camera) in enumerate(
        zip(query.features, query.identities, query.cameras, strict=True)
    ):
        order = np.argsort(-gallery.features @ features / np.linalg.norm(gallery.features, axis=1))
        kept = [each for each in order if (gallery.identities[each], gallery.cameras[each]) != (person, camera)]
        ranks = [place for place, each in enumerate(kept, 1) if gallery.identities[each] == person]
        precision = np.mean([hit / place for hit, place in enumerate(ranks, 1)]) if ranks else np.nan
        assert found.first_match[index] == (ranks[0] if ranks else 0)
        assert found.average_precision[index] == pytest.approx(precision, nan_ok=True)


def test_collapsed_features_gain_nothing_from_the_gallerys_order():
    query = Sightings(np.zeros((1, 4)), np.array([7]), np.array([0]))
    gallery = Sightings(np.zeros((3, 4)), np.array([7, 8, 9]), np.array([1, 1, 1]))
    assert rank(query, gallery).first_match == [3]


def test_markets_size_needs_far_less_than_two_gigabytes():
    random = np.random.default_rng(0)
    query, gallery = random_sightings(3368, 750, 512, random), random_sightings(15913, 750, 512, random)
    tracemalloc.start()
    try:
        rank(query, gallery)
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()
