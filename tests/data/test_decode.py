"""An ordinary file, however it was saved, gives the pixels of a clean one."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from dgbench.data.decoder import Loss, UnreadableImage, open_rgb, reading_of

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
    ("a.avif", COLOUR, COLOUR, 4),
    ("a.tga", COLOUR, COLOUR, 0),
    ("unused-alpha.tga", Image.merge("RGBA", [*COLOUR.split(), Image.new("L", COLOUR.size)]), COLOUR, 0),
    ("alpha.tif", COLOUR.convert("RGBA"), COLOUR, 0),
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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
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


def test_the_content_decides_the_format_and_not_the_extension(tmp_path):
    COLOUR.save(tmp_path / "a.jpg", "PNG")
    assert error(tmp_path / "a.jpg", COLOUR) == 0


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "webp"])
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
    with pytest.raises(UnreadableImage, match="more than 120,000,000 pixels"):
        open_rgb(str(tmp_path / "a.ppm"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_as_pillow_does(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    COLOUR.save(tmp_path / "a.png", exif=exif)
    assert error(tmp_path / "a.png", ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))) == 0


@pytest.mark.parametrize("exif", [b"Exif\0\0no TIFF header", b"Exif\0\0II*\0"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_damaged_exif_block_is_ignored(tmp_path, exif, suffix):
    COLOUR.save(tmp_path / f"a.{suffix}", exif=exif)
    assert error(tmp_path / f"a.{suffix}", COLOUR) <= 4


def test_a_large_colour_profile_is_no_fault(tmp_path):
    COLOUR.save(tmp_path / "a.png", icc_profile=bytes(3_000_000))
    assert error(tmp_path / "a.png", COLOUR) == 0


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_without_its_last_bytes_is_read_as_far_as_it_goes(tmp_path, progressive):
    path = tmp_path / "a.jpg"
    Image.effect_noise((64, 64), 60).save(path, progressive=progressive)
    whole = open_rgb(str(path))
    path.write_bytes(path.read_bytes()[:-20])
    short = open_rgb(str(path))
    np.testing.assert_array_equal(np.asarray(short)[:48], np.asarray(whole)[:48])
    assert (reading_of(whole).losses, reading_of(short).losses) == (set(), {Loss.CUT_SHORT})


def test_a_jpeg_that_is_mostly_missing_is_unreadable(tmp_path):
    path = tmp_path / "a.jpg"
    Image.effect_noise((128, 128), 60).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    with pytest.raises(UnreadableImage, match="over half"):
        open_rgb(str(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>403</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\0\0\0\x18ftypheic" + bytes(40), "HEIC"),
        (bytes(128) + b"DICM" + bytes(40), "DICOM"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "header is damaged"),
        (b"II*\0" + bytes(40), "header is damaged"),
        (b"some words", "not an image"),
    ],
)
def test_what_cannot_be_read_is_named_by_its_true_cause(tmp_path, content, cause):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(UnreadableImage, match=cause):
        open_rgb(str(tmp_path / "a.jpg"))
