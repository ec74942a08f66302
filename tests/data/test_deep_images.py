"""Scientific images come out right, or the run is refused with the key that settles how to read them."""

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from dgbench import load
from dgbench.data.decoder import Decoding, Loss, open_rgb, reading_of
from tests.support.settings import run_for

LEVELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3))
GREY = LEVELS[..., 0]


def read(path, value_range=None, **choices):
    image = open_rgb(str(path), Decoding(value_range, **choices))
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
        (np.dstack([LEVELS, GREY * 0 + 255]).astype("u1"), {"photometric": "rgb"}, None, LEVELS),
        (np.dstack([LEVELS, GREY * 0 + 255]).astype("u2") * 257, {"photometric": "rgb"}, None, LEVELS),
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
        assert read(tmp_path / name)[1] == {Loss.FLAT}
        np.testing.assert_array_equal(read(tmp_path / name, (0, 4080))[0], LEVELS)


def test_sixteen_bit_colour_keeps_the_pixels_that_pillow_gives(tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, (6, 8, 3), "u2")
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    np.testing.assert_array_equal(read(tmp_path / "a.png")[0], Image.open(tmp_path / "a.png"))


def test_a_float_image_that_overshoots_is_not_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0, 0.2, 1.02, np.nan]], "f4"))
    pixels, losses = read(tmp_path / "a.tif")
    assert (pixels[0, :, 0].tolist(), losses) == ([0, 51, 255, 0], set())


STACK = np.stack([255 - LEVELS, LEVELS]).astype("u1")


@pytest.mark.parametrize(
    ("values", "options", "choices", "expected"),
    [
        (np.dstack(STACK), {"photometric": "minisblack", "planarconfig": 1}, {"bands": (4, 5, 6)}, LEVELS),
        (np.dstack([LEVELS, 255 - GREY]).astype("u1"), {"photometric": "rgb"}, {"bands": (1, 2, 3)}, LEVELS),
        (np.dstack([255 - LEVELS, GREY]).astype("u2") * 257, {"photometric": "rgb"}, {"bands": (4,)}, GREY),
        (LEVELS.astype("u1"), {"photometric": "rgb"}, {"bands": (6, 5, 4), "page": 9}, LEVELS),
        (STACK, {"photometric": "rgb"}, {"page": 2}, LEVELS),
        (STACK.astype("u2") * 257, {"photometric": "rgb"}, {"page": 2}, LEVELS),
        (STACK, {"photometric": "rgb", "volumetric": True}, {"page": 2}, LEVELS),
    ],
)
def test_the_chosen_bands_and_page_are_read(tmp_path, values, options, choices, expected):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    np.testing.assert_array_equal(read(tmp_path / "a.tif", **choices)[0], as_rgb(expected))


def test_a_smaller_copy_is_no_further_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(LEVELS.astype("u1"))
        file.write(LEVELS.astype("u1")[::2, ::2], subfiletype=1)
    assert not read(tmp_path / "a.tif")[1]


def test_an_animation_has_pages_and_a_pngs_alpha_is_no_band(tmp_path):
    first, second = (Image.fromarray(each.astype("u1")) for each in (255 - GREY, GREY))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    assert read(tmp_path / "a.gif")[1] == {Loss.PAGES}
    np.testing.assert_array_equal(read(tmp_path / "a.gif", page=2)[0], as_rgb(GREY))
    Image.new("RGBA", (4, 4), (0, 0, 0, 128)).save(tmp_path / "a.png")
    pixels, losses = read(tmp_path / "a.png", bands=(1,))
    assert (np.unique(pixels).tolist(), losses) == ([127], set())


def rewrite(folder, change, **options):
    """Saves each image as a TIFF of other values. Returns the last file, and its picture."""
    for file in sorted(folder.rglob("*.bmp")):
        picture = Image.open(file).copy()
        tifffile.imwrite(file.with_suffix(".tif"), change(np.asarray(picture)), **{"photometric": "rgb", **options})
        file.unlink()
    return file.with_suffix(".tif"), picture


def twelve_bits(pixels):
    return (pixels * (4095 / 255)).round().astype("u2")


@pytest.fixture
def quick(small):
    return [*small, "method=erm", "train.epochs=1"]


def model_of(dgbench):
    return load(dgbench.file("model.json").parent)


@pytest.mark.parametrize(
    "change", [twelve_bits, lambda pixels: (pixels / 255).astype("f4"), lambda pixels: pixels.astype("f4")]
)
def test_deep_images_train_and_predict_as_their_pictures_do(dgbench, quick, tree, change):
    dgbench.train(*quick, "runs_dir=plain")
    file, picture = rewrite(tree, change)
    dgbench.train(*quick)
    assert dgbench.weights() == dgbench.weights("plain")
    assert dgbench.record()["warnings"] == dgbench.record("plain")["warnings"]
    model = model_of(dgbench)
    assert torch.equal(model.preprocess(file), model.preprocess(picture))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (twelve_bits, (0, 4095)),
        (lambda pixels: pixels.astype("f4") / 255, (0, 1)),
        (lambda pixels: pixels.astype("i2") * 8 - 1000, (-1024, 1024)),
        (lambda pixels: pixels.astype("f4") / 8 + 280, (280, 312)),
    ],
)
def test_neither_a_hot_pixel_nor_the_target_moves_the_range(dgbench, quick, tree, change, expected):
    def with_hot_pixel(pixels):
        values = change(pixels)
        values[3, 3] = 30_000
        return values

    rewrite(tree / "a", with_hot_pixel)
    rewrite(tree / "b", change)
    before = run_for(*quick)
    rewrite(tree / "c", lambda pixels: change(pixels) * 2)
    after = run_for(*quick)
    assert before.data.settings.value_range == after.data.settings.value_range == expected
    assert before.id == after.id


@pytest.mark.parametrize(("dark", "bright"), [("c", "ab"), ("ab", "c"), ("a", "bc"), ("c", "")])
def test_domains_on_different_scales_are_refused(dgbench, quick, tree, dark, bright):
    for name in dark:
        rewrite(tree / name, twelve_bits)
    for name in bright:
        rewrite(tree / name, lambda pixels: pixels.astype("u2") * 257)
    assert "dataset.value_range=" in dgbench.refused("train", *quick)
    assert run_for(*quick, "dataset.value_range=[0,4095]").data.decode(["a", "b", "c"])


def test_deep_types_that_each_have_their_usual_range_may_be_mixed(dgbench, quick, tree):
    dgbench.train(*quick, "runs_dir=plain")
    rewrite(tree / "a", lambda pixels: pixels.astype("u2") * 257)
    rewrite(tree / "b", lambda pixels: pixels.astype("f4") / 255)
    dgbench.train(*quick)
    assert dgbench.weights() == dgbench.weights("plain")


@pytest.mark.parametrize(
    ("change", "key", "right", "wrong"),
    [
        (lambda pixels: np.dstack([pixels, pixels[..., :1]]), "dataset.bands", "[1,2,3]", "5"),
        (lambda pixels: np.stack([pixels * 0, pixels]), "dataset.page", "2", "3"),
    ],
)
def test_further_bands_and_pages_need_their_key_which_the_model_keeps(dgbench, quick, tree, change, key, right, wrong):
    dgbench.train(*quick, "runs_dir=plain")
    assert "Leave it out" in dgbench.refused("train", *quick, f"{key}=2")
    file, picture = rewrite(tree, change)
    assert f"Choose with {key}" in dgbench.refused("train", *quick, "dataset.skip_unreadable=true")
    assert f"but {key}" in dgbench.refused("train", *quick, f"{key}={wrong}")
    checked = dgbench("data", "check", "folder", f"dataset.path={tree}")
    assert (checked.code, key in checked.out) == (2, True)

    dgbench.train(*quick, f"{key}={right}")
    assert dgbench.weights() == dgbench.weights("plain")
    assert run_for(*quick, f"{key}=1").id != dgbench.record()["run_id"]
    model = model_of(dgbench)
    assert torch.equal(model.preprocess(file), model.preprocess(picture))
    with pytest.raises(ValueError, match=key):
        load(dgbench.file("model.json", "plain").parent).preprocess(file)


def test_an_older_model_reads_images_as_it_was_trained(dgbench, quick, tree):
    dgbench.train(*quick)
    stored = json.loads(dgbench.file("model.json").read_text())
    del stored["decoder"], stored["fitted_range"]
    dgbench.file("model.json").write_text(json.dumps(stored))
    file, picture = rewrite(tree / "c", lambda pixels: np.stack([pixels, pixels * 0]))
    model = model_of(dgbench)
    with pytest.warns(UserWarning, match="The first is read"):
        assert torch.equal(model.preprocess(file), model.preprocess(picture))


def test_another_decoder_gives_new_runs_unless_the_images_are_ordinary(dgbench, quick, tree, monkeypatch):
    def changed():
        before = run_for(*quick).new_record()
        with monkeypatch.context() as patch:
            patch.setattr("dgbench.data.loaded.DECODER_REVISION", 1000)
            after = run_for(*quick).new_record()
        data = [each.provenance["data"] for each in (before, after)]
        return before.run_id != after.run_id, before.score_id != after.score_id, data[0] != data[1]

    assert changed() == (False, False, False)
    rewrite(tree / "c", twelve_bits)
    assert changed() == (False, True, True)
    rewrite(tree / "a", twelve_bits)
    assert changed() == (True, True, True)


def test_a_range_must_rise_and_meet_the_values(dgbench, quick, tree):
    assert "black must be below white" in dgbench.refused("train", *quick, "dataset.value_range=[9,1]")
    rewrite(tree, lambda pixels: pixels.astype("u2") + 500)
    assert "all outside dataset.value_range" in dgbench.refused("train", *quick, "dataset.value_range=[0,255]")
