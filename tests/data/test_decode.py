"""An ordinary file, however it was saved, gives the pixels of a clean one."""

import numpy as np
import pytest
from PIL import Image

from dgbench.data.images import decode
from dgbench.data.images.decode import UnreadableImage, open_rgb

Y, X = np.mgrid[:24, :32]
COLOUR = Image.fromarray(np.stack([X * 8, Y * 10, 255 - X * 4], -1).astype(np.uint8))
GREY = COLOUR.convert("L")
DEEP = np.asarray(GREY).astype(np.uint16) * 257

# File name, what is saved, what must come back, and the mean error allowed for a lossy form.
FORMS = [
    ("a.png", COLOUR, COLOUR, 0),
    ("a.BMP", COLOUR, COLOUR, 0),
    ("a.Tiff", COLOUR, COLOUR, 0),
    ("a.JPG", COLOUR, COLOUR, 3),
    ("a.jpeg", GREY, GREY, 1),
    ("a.webp", COLOUR, COLOUR, 4),
    ("grey.png", GREY, GREY, 0),
    ("grey-alpha.png", GREY.convert("LA"), GREY, 0),
    ("palette.png", GREY.convert("P"), GREY, 0),
    ("palette.gif", GREY, GREY, 0),
    ("alpha.png", COLOUR.convert("RGBA"), COLOUR, 0),
    ("cmyk.tif", COLOUR.convert("CMYK"), COLOUR, 0),
    ("cmyk.jpg", COLOUR.convert("CMYK"), COLOUR, 3),
    ("16-bit.png", Image.fromarray(DEEP), GREY, 0),
    ("16-bit.tif", Image.fromarray(DEEP), GREY, 0),
    ("16-bit-big-endian.tif", Image.fromarray(DEEP.astype(">u2")), GREY, 0),
    ("32-bit.tif", GREY.convert("I"), GREY, 0),
    ("float.tif", Image.fromarray(np.asarray(GREY, np.float32) / 255), GREY, 0),
]


def error(path, expected):
    return np.abs(np.asarray(open_rgb(str(path)), float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(("name", "saved", "expected", "allowed"), FORMS, ids=[form[0] for form in FORMS])
def test_formats_and_modes(tmp_path, name, saved, expected, allowed):
    saved.save(tmp_path / name)
    assert error(tmp_path / name, expected) <= allowed


def test_a_tree_of_all_those_in_mixed_sizes_trains(dgbench, small, tree):
    for place, (name, saved, _, _) in enumerate(FORMS):
        saved.crop((0, 0, 8 + place, 24)).save(tree / "c/rows" / name)
    dgbench.train(*small, "method=erm", "train.epochs=1")
    assert dgbench.record()["counts"]["test"] == 30 + len(FORMS)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    COLOUR.transpose(Image.Transpose.ROTATE_90).save(tmp_path / f"a.{suffix}", exif=exif)
    assert error(tmp_path / f"a.{suffix}", COLOUR) <= 4


def test_transparent_pixels_are_white_whatever_lies_under_them(tmp_path):
    Image.new("RGBA", (4, 4), (9, 9, 9, 0)).save(tmp_path / "alpha.png")
    Image.new("P", (4, 4)).save(tmp_path / "palette.png", transparency=0)
    for name in ("alpha.png", "palette.png"):
        assert error(tmp_path / name, Image.new("RGB", (4, 4), "white")) == 0


def test_twelve_bit_values_in_a_sixteen_bit_file_draw_a_warning(tmp_path, caplog):
    Image.fromarray(DEEP // 16).save(tmp_path / "a.png")
    open_rgb(str(tmp_path / "a.png"))
    assert "rescale them" in caplog.text


def test_the_content_decides_the_format_and_not_the_extension(tmp_path):
    COLOUR.save(tmp_path / "a.jpg", "PNG")
    assert error(tmp_path / "a.jpg", COLOUR) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp"])
def test_a_truncated_file_is_unreadable(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.effect_noise((64, 64), 60).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UnreadableImage):
        open_rgb(str(path))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header_alone(tmp_path, side):
    (tmp_path / "a.ppm").write_bytes(f"P6 {side} {side} 255 ".encode())
    with pytest.raises(UnreadableImage, match=f"more than {decode.MAX_PIXELS:,} pixels"):
        open_rgb(str(tmp_path / "a.ppm"))
