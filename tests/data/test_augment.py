import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import functional as TF

from dgbench.data import augment
from dgbench.data.batches import Preprocessor
from dgbench.settings import AugmentSettings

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
