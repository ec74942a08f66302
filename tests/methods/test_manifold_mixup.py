import pytest
import torch

from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, script_draws


@pytest.mark.parametrize(
    ("drawn", "layers_before"), [(0, 0), (1, 4), (2, 5)], ids=["input", "after_stage1", "after_stage2"]
)
def test_activations_and_labels_are_mixed_at_one_of_three_places(monkeypatch, drawn, layers_before):
    method, batch, partners = build("manifold_mixup"), batch_of(labels=(0, 1, 2, 1)), [2, 0, 1, 3]
    random = script_draws(monkeypatch, method, integers=[drawn], beta=[0.3], permutation=[partners])
    layers = method.network.backbone
    hidden = layers[:layers_before](batch.images)
    logits = method.network.head(layers[layers_before:](0.3 * hidden + 0.7 * hidden[partners]))
    assert_same_loss(method.loss(batch), cross_entropy(logits, batch.labels, 0.3, batch.labels[partners]), method)
    random.integers.assert_called_once_with(3)
    random.beta.assert_called_once_with(2, 2)


def test_no_mixing_outlives_the_step(monkeypatch):
    method, batch = build("manifold_mixup"), batch_of()
    script_draws(monkeypatch, method, integers=[1])
    before = method(batch.images)
    method.loss(batch)
    assert torch.equal(method(batch.images), before)
