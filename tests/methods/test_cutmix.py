import pytest
import torch

from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, inputs_of, pixels, script_draws

SIZE = (10, 16)


@pytest.mark.parametrize(
    ("share", "centre", "rows", "columns", "own_share"),
    [
        # √(1 − 0.7) = 0.548, so the sides are 5 and 8, which reach 2 and 4 each way.
        (0.7, (5, 9), slice(3, 7), slice(5, 13), 1 - 32 / 160),
        (0.7, (1, 14), slice(0, 3), slice(10, 16), 1 - 18 / 160),
        (0.7, (9, 0), slice(7, 10), slice(0, 4), 1 - 12 / 160),
        (0.999, (5, 9), slice(0), slice(0), 1),
    ],
    ids=["inside", "top_right", "bottom_left", "empty"],
)
def test_a_partners_box_is_pasted_and_labels_mix_by_its_clipped_area(
    monkeypatch, share, centre, rows, columns, own_share
):
    method, batch, partners = build("cutmix", pixels, SIZE), batch_of(labels=(0, 1, 2), size=SIZE), [1, 2, 0]
    random = script_draws(monkeypatch, method, random=[0.499], beta=[share], integers=centre, permutation=[partners])
    pasted = batch.images.clone()
    for image, partner in enumerate(partners):
        pasted[image, :, rows, columns] = batch.images[partner, :, rows, columns]
    expected = cross_entropy(method.network(pasted), batch.labels, own_share, batch.labels[partners])
    seen = inputs_of(method.network.backbone)
    assert_same_loss(method.loss(batch), expected, method)
    assert torch.equal(seen[0], pasted)
    random.beta.assert_called_once_with(1, 1)
    assert [call.args for call in random.integers.call_args_list] == [(10,), (16,)]


def test_the_other_half_of_the_batches_is_left_alone(monkeypatch):
    method, batch = build("cutmix", pixels, SIZE), batch_of(size=SIZE)
    script_draws(monkeypatch, method, random=[0.501], beta=[0.1])
    assert_same_loss(method.loss(batch), cross_entropy(method.network(batch.images), batch.labels), method)
