from copy import deepcopy

import torch

from tests.support.methods import assert_descended, batch_of, build, cross_entropy, gradients, plain_sgd


def test_a_step_descends_the_mean_cross_entropy_of_the_pooled_domains():
    method, batch = build("erm"), batch_of(domains=(0, 0, 0, 0, 1, 2))
    before = deepcopy(method.network)
    expected = cross_entropy(before(batch.images), batch.labels)
    torch.testing.assert_close(method.update(batch, plain_sgd(method)), expected)
    assert_descended(before, method.network, gradients(expected, before))
