import pytest
import torch

from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, pixels

SIZE = (2, 2)


@pytest.mark.parametrize("head", ["linear", "bn_neck"])
def test_rationales_are_drawn_to_a_running_mean_that_is_updated_first(head):
    method, memory = build("ridg", pixels, SIZE, head=head, classes=4), {}
    classifier = method.network.head
    # In the second step classes 0 and 1 return, class 2 is absent and class 3 is new.
    for labels in [(0, 1, 2, 0, 1, 1), (3, 0, 1, 3, 0)]:
        torch.nn.init.normal_(classifier.weight)
        batch = batch_of(labels, size=SIZE)
        features, penalty = method.network.neck(batch.images.flatten(1)), 0
        for label in set(labels):
            own = [classifier.weight * f for f, each in zip(features, labels, strict=True) if each == label]
            mean = (sum(own) / len(own)).detach()
            memory[label] = 0.999 * memory[label] + 0.001 * mean if label in memory else mean
            gaps = [(rationale[k] - memory[label][k]).square().sum() for rationale in own for k in range(4)]
            penalty = penalty + sum(gaps) / len(gaps)
        expected = cross_entropy(classifier(features), batch.labels) + 0.01 * penalty
        assert_same_loss(method.loss(batch), expected, classifier)
        for label, rationale in memory.items():
            torch.testing.assert_close(method.rationales[label], rationale)


def test_a_resumed_method_continues_from_its_memory():
    method, resumed = build("ridg", pixels, SIZE), build("ridg", pixels, SIZE)
    method.loss(batch_of(size=SIZE))
    resumed.load_state_dict(method.state_dict())
    batch = batch_of(size=SIZE)
    assert torch.equal(resumed.loss(batch), method.loss(batch))


def test_a_memory_past_the_limit_is_refused(dgbench, small, monkeypatch):
    monkeypatch.setattr("dgbench.methods.ridg.MAX_STORED_NUMBERS", 3 * 3 * 64 - 1)
    assert "here 576, over its limit" in dgbench.refused("train", *small, "method=ridg")
