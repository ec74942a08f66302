"""The fast path and the conventional one compute the same thing, from the same weights, batches and draws."""

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from dgbench.experiments.benchmark.conventional import ConventionalTrainer, load_batches
from dgbench.experiments.benchmark.workloads import UNTUNED, batch_order, prepared, write_images
from dgbench.models.winograd import WinogradConv2d
from dgbench.style import ConstStyle
from dgbench.training.trainer import Trainer
from tests.support.settings import settings_for

pytestmark = pytest.mark.usefixtures("dgbench", "one_thread")

STEPS = 20
DIGIT_CNN = ["recipe=conststyle_digit5_released", "train.lr=0.001"]
# Narrow, and with residual branches that count from the start.
RESNET = [
    "recipe=conststyle_pacs",
    "dataset.image_size=48",
    "+backbone.options={channels:[64,64,64,64],zero_init_last:false}",
]
METHODS = ["erm", "csu", "conststyle", *(pytest.param(name, marks=pytest.mark.slow) for name in ("dsu", "mixstyle"))]


def steps(method, step, batches):
    """Yields each loss. ConstStyle refits half-way, on the styles seen so far."""
    for number, batch in enumerate(batches, start=1):
        torch.manual_seed(number)
        loss = float(step(batch))
        for layer in method.modules():
            if isinstance(layer, ConstStyle) and number == STEPS // 2:
                layer.fit()
        yield loss


def fast(settings):
    assembly, method = prepared(settings)
    assert any(isinstance(module, WinogradConv2d) for module in method.modules())
    trainer = Trainer(method.train(), assembly.sources, assembly.scorer)
    batches = assembly.sources.batches(batch_order(assembly, method, STEPS), np.random.default_rng(0))
    return method, steps(method, trainer.step, batches)


def conventional(settings):
    assembly, method = prepared(settings.model_copy(update={"speed": UNTUNED}))
    trainer = ConventionalTrainer(method, settings, assembly.runtime.device)
    batches = load_batches(assembly.sources.train, batch_order(assembly, method, STEPS), settings, trainer.device)
    return method, steps(method, lambda batch: trainer.step(*batch), batches)


def weights(method):
    return parameters_to_vector(each.detach().contiguous() for each in method.parameters())


@pytest.fixture
def arguments(tmp_path):
    images = write_images(tmp_path / "images", 63, 50)
    # Every image is mirrored, since the two paths draw their augmentation differently.
    same = ["augment.flip=1", "augment.zoom_crop=0", "backbone.weights=none", "speed.winograd=true", "device=cpu"]
    return ["dataset=folder", f"dataset.path={images}", "target=unseen", "train.batch_size=16", *same]


@pytest.mark.parametrize("method", METHODS)
def test_twenty_steps_give_the_same_losses(arguments, method):
    settings = settings_for(*arguments, *DIGIT_CNN, f"method={method}")
    ours, theirs = (list(path(settings)[1]) for path in (fast, conventional))
    assert len(theirs) == STEPS
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)


def test_a_fifth_more_learning_rate_would_show(arguments):
    usual = [*arguments, *DIGIT_CNN, "method=erm"]
    ours, theirs = fast(settings_for(*usual, "train.lr=0.0012"))[1], conventional(settings_for(*usual))[1]
    assert not np.allclose(list(ours), list(theirs), rtol=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_each_of_twenty_resnet_steps_has_the_same_loss_and_update(arguments, method):
    """Left to itself, this network turns any last-digit change into percents, so each step starts level."""
    settings = settings_for(*arguments, *RESNET, f"method={method}")
    (ours, our_losses), (theirs, their_losses) = fast(settings), conventional(settings)
    before = weights(theirs)
    for our_loss, their_loss in zip(our_losses, their_losses, strict=True):
        assert our_loss == pytest.approx(their_loss, rel=3e-4)
        # A ReLU whose input rounds to the other side of zero changes the gradient by more than rounding.
        assert (weights(ours) - weights(theirs)).norm() < 0.1 * (weights(theirs) - before).norm()
        ours.load_state_dict(theirs.state_dict())
        before = weights(theirs)
