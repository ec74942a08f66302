"""Scientific images come out right, or the run says what they lost."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from dgbench import load
from dgbench.data.images.decode import open_rgb
from dgbench.data.images.losses import Findings, Loss, in_words, reading_of

LEVELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3))
GREY = LEVELS[..., 0]


def read(path, value_range=None):
    image = open_rgb(str(path), value_range)
    return np.asarray(image), reading_of(image).losses


def as_rgb(levels):
    return np.dstack([levels] * 3) if levels.ndim == 2 else levels


@pytest.mark.parametrize(
    ("values", "options", "value_range", "expected"),
    [
        ((LEVELS / 255).astype("f4"), {"photometric": "rgb"}, None, LEVELS),
        ((GREY / 255).astype("f8"), {}, None, GREY),
        ((GREY / 255).astype("f2"), {}, None, GREY),
        ((LEVELS * 257).astype(">u2"), {"photometric": "rgb", "compression": "lzw"}, None, LEVELS),
        ((LEVELS * 257).astype("u2").transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": 2}, None, LEVELS),
        ((LEVELS * 257).astype("u2"), {"photometric": "minisblack", "planarconfig": 1}, None, LEVELS),
        ((65535 - GREY * 257).astype("u2"), {"photometric": "miniswhite"}, None, GREY),
        ((255 - GREY).astype("u1"), {"photometric": "miniswhite"}, None, GREY),
        ((GREY * 4095 / 255).round().astype("u2"), {"bitspersample": 12}, None, GREY),
        ((GREY * 257).astype("u2")[::-1], {"extratags": [(274, "H", 1, 4, False)]}, None, GREY),
        ((LEVELS * 16).astype("u2"), {"photometric": "rgb"}, (0, 4080), LEVELS),
        ((GREY * 4 - 1000).astype("i2"), {}, (-1000, 20), GREY),
        ((GREY / 255 * 6 - 3).astype("f4"), {}, (-3, 3), GREY),
        (GREY.astype("u1"), {}, (0, 4095), GREY),
    ],
)
def test_a_tiff_gives_its_picture_and_no_remark(tmp_path, values, options, value_range, expected):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    pixels, losses = read(tmp_path / "a.tif", value_range)
    np.testing.assert_array_equal(pixels, as_rgb(expected))
    assert not losses


def test_the_range_applies_to_deep_png_and_ppm_colour(tmp_path):
    values = (LEVELS * 16).astype("u2")
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    (tmp_path / "a.ppm").write_bytes(b"P6 8 6 65535 " + values.astype(">u2").tobytes())
    for name in ("a.png", "a.ppm"):
        assert read(tmp_path / name)[1] == {Loss.DIM}
        np.testing.assert_array_equal(read(tmp_path / name, (0, 4080))[0], LEVELS)


def test_sixteen_bit_colour_keeps_the_pixels_that_pillow_gives(tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, (6, 8, 3), "u2")
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    np.testing.assert_array_equal(read(tmp_path / "a.png")[0], Image.open(tmp_path / "a.png"))


def test_a_float_image_that_overshoots_is_not_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0, 0.2, 1.02, np.nan]], "f4"))
    pixels, losses = read(tmp_path / "a.tif")
    assert (pixels[0, :, 0].tolist(), losses) == ([0, 51, 255, 0], {Loss.CLIPPED})


@pytest.mark.parametrize(
    ("values", "options", "loss"),
    [
        (np.dstack([LEVELS, LEVELS]).astype("u1"), {"photometric": "minisblack", "planarconfig": 1}, Loss.BANDS),
        (np.dstack([LEVELS, GREY]).astype("u1"), {"photometric": "rgb", "extrasamples": [0]}, Loss.BANDS),
        (np.stack([LEVELS, 255 - LEVELS]).astype("u1"), {"photometric": "rgb"}, Loss.PAGES),
        (np.stack([LEVELS, 255 - LEVELS]).astype("u2") * 257, {"photometric": "rgb"}, Loss.PAGES),
    ],
)
def test_the_first_page_and_bands_are_read_and_the_rest_is_noted(tmp_path, values, options, loss):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    pixels, losses = read(tmp_path / "a.tif")
    np.testing.assert_array_equal(pixels, LEVELS)
    assert losses == {loss}


def test_a_smaller_copy_is_no_further_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(LEVELS.astype("u1"))
        file.write(LEVELS.astype("u1")[::2, ::2], subfiletype=1)
    assert not read(tmp_path / "a.tif")[1]


def test_frames_a_band_in_alphas_place_and_a_range_that_misses_are_noted(tmp_path):
    first, second = (Image.fromarray(each.astype("u1")) for each in (GREY, 255 - GREY))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    Image.fromarray(np.dstack([LEVELS, GREY // 2 + 1]).astype("u1")).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", (GREY + 10).astype("u2"))
    found = [read(tmp_path / name, (0, 1))[1] for name in ("a.gif", "a.png", "a.tif")]
    assert found == [{Loss.PAGES}, {Loss.SEE_THROUGH}, {Loss.BLANK}]


def test_unequal_guesses_of_white_are_said(tmp_path):
    findings = Findings()
    for peak in (0.9, 200):
        tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), peak, "f4"))
        findings.add(reading_of(open_rgb(str(tmp_path / "a.tif"))))
    (warning,) = in_words([(findings, str)])
    assert "1 or 255" in warning


def test_a_loss_is_told_once_and_the_range_cures_it_for_training_and_prediction(dgbench, small, tree):
    for file in list(tree.rglob("*.bmp")):
        tifffile.imwrite(file.with_suffix(".tif"), np.asarray(Image.open(file)).astype("u2") * 16)
        eight_bits = file.rename(tree.parent / "clean.bmp")
    arguments = [*small, "method=erm"]
    told = dgbench.train(*arguments)
    assert dgbench.record()["warnings"][0].startswith("90 of 90 images use a sixteenth")
    assert (told.out + told.err).count("90 of 90 images") <= 2  # the console's, and the table's note
    assert "90 of 90 images" in dgbench.ok("report").out

    dgbench.train(*arguments, "dataset.value_range=[0,4080]", "runs_dir=cured")
    cured = dgbench.record("cured")
    assert (cured["warnings"], cured["run_id"] == dgbench.record()["run_id"]) == ([], False)
    model = load(dgbench.file("model.json", "cured").parent)
    assert torch.equal(model.preprocess(file.with_suffix(".tif")), model.preprocess(eight_bits))


def test_a_range_must_rise_and_have_an_effect(dgbench, small):
    assert "black must be below white" in dgbench.refused("train", *small, "dataset.value_range=[9,1]")
    dgbench.train(*small, "method=erm", "train.epochs=1", "dataset.value_range=[0,4095]")
    assert "has no effect" in dgbench.record()["warnings"][0]
