from itertools import combinations

import pytest

from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, tiny


@pytest.mark.parametrize(
    ("domains", "aligned"),
    [
        ((0, 1, 2, 3, 0, 1, 2, 3, 0), (0, 1, 2, 3)),
        ((0, 1, 2, 0, 1, 2, 0, 0, 1), (0, 1, 2)),
        ((3, 1, 3, 1, 0, 3, 3, 1, 3), (1, 3)),
        ((2, 2, 2, 2, 2, 2, 2, 0, 1), (2,)),
    ],
    ids=["all", "one_absent", "one_with_a_single_image", "no_pair"],
)
def test_means_and_covariances_are_aligned_over_the_pairs_of_domains(domains, aligned):
    method, batch = build("coral", tiny, domains=4), batch_of(labels=(0, 1, 2) * 3, domains=domains)
    features = method.network.backbone(batch.images)
    pairs = list(combinations([features[batch.domains == domain] for domain in aligned], 2))
    expected = cross_entropy(method.network.head(features), batch.labels)
    for a, b in pairs:
        gap = (a.mean(0) - b.mean(0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()
        expected = expected + gap / len(pairs)
    assert_same_loss(method.loss(batch), expected, method)
