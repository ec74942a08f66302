import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms import functional as TF

from dgbench.common.settings import AugmentSettings
from dgbench.data import augment
from dgbench.data.batches import Preprocessor

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize(("height", "width"), [(224, 224), (96, 96), (256, 128)])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("place", [(0, 0), (0.3, 0.8), (1, 1)])
def test_mirror_and_zoom_match_the_recipe_done_with_pillow(height, width, mirrored, place):
    image = Image.fromarray(noise(height, width))
    maps = [
        augment.mirror(np.array([mirrored])),
        augment.zoom_crop(np.array([True]), np.array([place]), (height, width)),
    ]
    ours = augment.warp(TF.to_tensor(image)[None], maps)[0]

    large = (ImageOps.mirror(image) if mirrored else image).resize((width * 9 // 8, height * 9 // 8), Image.BILINEAR)
    left, top = round(place[0] * width / 8), round(place[1] * height / 8)
    theirs = TF.to_tensor(large.crop((left, top, left + width, top + height)))
    assert (ours - theirs).abs().max() < 1.05 / 255  # Pillow rounds to bytes after each of its two passes


def test_each_image_has_its_own_draws_at_the_recipes_rates():
    image = TF.to_tensor(noise(32, 32))
    batch = augment.augment(
        image.repeat(2000, 1, 1, 1), AugmentSettings(flip=0.5, zoom_crop=0.5), np.random.default_rng(0)
    )
    for outcome in (image, image.flip(2)):
        assert ((batch - outcome).abs().amax((1, 2, 3)) < 1e-4).float().mean() == pytest.approx(0.25, abs=0.03)
    assert len(batch[:, :, 5, 5].round(decimals=3).unique(dim=0)) == 2 + 2 * 5 * 5


def test_scoring_only_normalises_and_gives_channels_last():
    pixels = noise(8, 12)
    batch = Preprocessor(MEAN, STD, AugmentSettings(flip=1.0), torch.device("cpu"))(pixels[None])
    torch.testing.assert_close(batch[0], TF.normalize(TF.to_tensor(pixels), MEAN, STD))
    assert batch.is_contiguous(memory_format=torch.channels_last)


def outcomes(settings, image, count=600):
    return augment.augment(image.repeat(count, 1, 1, 1), settings, np.random.default_rng(0))


def which(batch, candidates):
    """For each image, the candidate that it equals."""
    distances = torch.cdist(batch.flatten(1), torch.stack(candidates).flatten(1), p=float("inf"))
    assert distances.amin(1).max() < 1e-4
    return set(distances.argmin(1).tolist())


def test_pad_and_crop_gives_every_shift_over_black():
    image = TF.to_tensor(noise(8, 12))
    padded = TF.pad(image, 2)
    crops = [padded[:, top : top + 8, left : left + 12] for top in range(5) for left in range(5)]
    assert len(which(outcomes(AugmentSettings(pad_crop=2), image), crops)) == 25


def test_turns_and_mirroring_give_all_eight_orientations():
    image = TF.to_tensor(noise(8, 8))
    orientations = [each.rot90(turns, (1, 2)) for each in (image, image.flip(2)) for turns in range(4)]
    assert len(which(outcomes(AugmentSettings(flip=0.5, quarter_turn=1.0), image), orientations)) == 8


def test_resized_crops_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    canvas = torch.empty(1, 1000, 1000)
    theirs = np.array([RandomResizedCrop.get_params(canvas, (0.7, 1), (3 / 4, 4 / 3)) for _ in range(2000)]) / 1000
    maps = augment.resized_crop(2000, 0.7, np.random.default_rng(0))
    extents = maps[:, [1, 0], [1, 0]]
    ours = np.hstack([(maps[:, [1, 0], 2] + 1 - extents) / 2, extents])
    quantiles = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(ours, quantiles, 0), np.quantile(theirs, quantiles, 0), atol=0.015)


@pytest.mark.parametrize("step", ["brightness", "contrast", "saturation", "hue"])
def test_colour_steps_match_torchvision(step):
    image = TF.to_tensor(noise(16, 16))
    image[:, 0] = 0.5  # grey has no hue
    amounts = [-0.4, 0.0, 0.3] if step == "hue" else [0.5, 1.0, 1.6]
    ours = getattr(augment, step)(image.repeat(3, 1, 1, 1), torch.tensor(amounts).view(3, 1, 1, 1))
    torch.testing.assert_close(ours, torch.stack([getattr(TF, f"adjust_{step}")(image, each) for each in amounts]))


def test_every_image_gets_each_colour_step_once_with_its_own_draw():
    batch = outcomes(AugmentSettings(brightness=0.2, saturation=0.2), torch.full((3, 2, 2), 0.5), count=2000)
    factors = batch[:, 0, 0, 0] / 0.5
    np.testing.assert_allclose(factors.quantile(torch.tensor([0, 0.25, 0.75, 1])), [0.8, 0.9, 1.1, 1.2], atol=0.015)
    greyed = outcomes(AugmentSettings(grey=0.1), TF.to_tensor(noise(4, 4)), count=2000).std(1).amax((1, 2)) < 1e-6
    assert greyed.float().mean() == pytest.approx(0.1, abs=0.02)


def test_autocast_does_not_reach_augmentation():
    preprocess = Preprocessor(MEAN, STD, AugmentSettings(flip=1.0), torch.device("cpu"))
    with torch.autocast("cpu", torch.bfloat16):
        mirrored = preprocess(noise(224, 224)[None], np.random.default_rng(0))
    torch.testing.assert_close(mirrored, preprocess(noise(224, 224)[None]).flip(3), atol=1e-3, rtol=0)


def test_trivial_augment_follows_the_batchs_generator_and_leaves_torchs_alone():
    images = torch.rand(200, 3, 8, 8)
    state = torch.get_rng_state()
    first, again, other = (
        augment.augment(images.clone(), AugmentSettings(trivial=0.5), np.random.default_rng(seed)) for seed in (0, 0, 1)
    )
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert 0.3 < (first != images).flatten(1).any(1).float().mean() < 0.55  # one of its changes is to do nothing
    assert 0 <= first.min() <= first.max() <= 1
