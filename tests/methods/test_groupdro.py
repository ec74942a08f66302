import math

import torch

from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, pixels

SIZE = (2, 2)


def test_domain_weights_grow_with_their_losses_and_then_weight_them():
    method, weights = build("groupdro", pixels, SIZE), [1 / 3] * 3
    torch.nn.init.normal_(method.network.head.weight, std=3)  # large losses, so that the weights move visibly
    for domains in [(0, 1, 2, 0, 0, 1), (2, 0, 2, 2, 0, 2), (1, 1, 2, 0, 1, 1)]:  # the second lacks domain 1
        batch = batch_of(domains=domains, size=SIZE)
        logits = method.network(batch.images)
        losses = {g: cross_entropy(logits[batch.domains == g], batch.labels[batch.domains == g]) for g in set(domains)}
        for g, loss in losses.items():
            weights[g] *= math.exp(0.01 * loss.item())
        weights = [weight / sum(weights) for weight in weights]
        assert_same_loss(method.loss(batch), sum(weights[g] * loss for g, loss in losses.items()), method)
    torch.testing.assert_close(method.state_dict()["log_weights"].exp(), torch.tensor(weights))
