from copy import deepcopy

import torch

from tests.support.methods import assert_descended, batch_of, build, cross_entropy, gradients, pixels, plain_sgd


def input_gradient(head, x, labels):
    """Of a linear classifier's mean cross-entropy: (softmax − one-hot)·W / B."""
    return ((head(x).softmax(1) - torch.eye(head.out_features)[labels]) @ head.weight / len(x)).detach()


def test_each_network_also_trains_on_images_moved_along_the_others_clipped_gradient():
    method = build("crossgrad", pixels, (2, 2), domains=2)
    batch = batch_of(labels=(0, 1, 2, 1), domains=(0, 1, 1, 0), size=(2, 2))
    for network in (method.network, method.domain_network):
        torch.nn.init.normal_(network.head.weight, std=0.5)
    by_class, by_domain = deepcopy(method.network.head), deepcopy(method.domain_network.head)
    x = batch.images.flatten(1)

    def loss_of(head, labels, other_head, other_labels):
        gradient = input_gradient(other_head, x, other_labels)
        assert 0.1 < (gradient.abs() > 0.1).float().mean() < 0.9  # both sides of the clip occur
        return (cross_entropy(head(x), labels) + cross_entropy(head(x + gradient.clamp(-0.1, 0.1)), labels)) / 2

    class_loss = loss_of(by_class, batch.labels, by_domain, batch.domains)
    domain_loss = loss_of(by_domain, batch.domains, by_class, batch.labels)
    torch.testing.assert_close(method.update(batch, plain_sgd(method)), class_loss)
    assert_descended(by_class, method.network.head, gradients(class_loss, by_class))
    assert_descended(by_domain, method.domain_network.head, gradients(domain_loss, by_domain))


def test_the_networks_share_no_weights_and_the_class_network_predicts():
    method, batch = build("crossgrad", domains=2), batch_of()
    assert set(method.network.parameters()).isdisjoint(method.domain_network.parameters())
    assert torch.equal(method(batch.images), method.network(batch.images))
