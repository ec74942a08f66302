import torch

from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, script_draws


def test_each_image_and_its_label_are_mixed_with_a_partners_by_a_share_of_its_own(monkeypatch):
    method, batch = build("mixup"), batch_of(labels=(0, 1, 2, 1))
    shares, partners = [0.9, 0.25, 0.6, 0.1], [2, 0, 1, 3]
    random = script_draws(monkeypatch, method, beta=[shares], permutation=[partners])
    x = batch.images
    mixed = torch.stack([shares[i] * x[i] + (1 - shares[i]) * x[partners[i]] for i in range(4)])
    expected = cross_entropy(method.network(mixed), batch.labels, shares, batch.labels[partners])
    assert_same_loss(method.loss(batch), expected, method)
    random.beta.assert_called_once_with(1, 1, 4)
