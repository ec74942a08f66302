"""Any ordinary image file to upright 8-bit RGB. `losses.reading_of` tells what that lost of it."""

import errno
import io
import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from dgbench.data.images.depth import Samples, ValueRange, as_image
from dgbench.data.images.losses import Loss, Reading, attach
from dgbench.file_kinds import first_bytes, true_kind

SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm")
#: Image formats that are known by name only, so that nobody's files go missing without a word.
UNSUPPORTED = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".svg")
MAX_PIXELS = 120_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHER_MARKS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF", b"BM")
_END_OF_JPEG = b"\xff\xd9"
_FAULTS_OF_THE_FILE = (None, errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)
#: What undoes each EXIF orientation. Pillow's `exif_transpose` also writes the tags back, and fails on a mistyped one.
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns from 89 million pixels on; MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Its limit of 1 MB for one piece of metadata refuses printers' colour profiles.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


class UnreadableImage(Exception):
    """The message is the reason, without the file's name."""


def open_rgb(path: str, value_range: ValueRange | None = None) -> Image.Image:
    if path.lower().endswith(UNSUPPORTED):  # by name, since a camera's raw file may pass for a TIFF of its preview
        raise UnreadableImage("its format is not read; convert it to JPEG or PNG")
    try:
        read = _read_tiff if first_bytes(path).startswith(_TIFF_MARKS) else _read_picture
        return read(path, value_range, Reading())
    except Image.DecompressionBombError:
        raise UnreadableImage(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableImage(_why_unidentified(path)) from None
    except MemoryError:
        raise
    except Exception as error:  # damaged files make the decoders raise many kinds
        if may_pass(error):
            raise
        raise UnreadableImage(getattr(error, "strerror", None) or str(error)) from None


def may_pass(error: Exception) -> bool:
    """Whether the fault is the system's, as on a flaky network disk, and so must not be remembered."""
    return isinstance(error, OSError) and error.errno not in _FAULTS_OF_THE_FILE


def resized(image: Image.Image, size: tuple[int, int], resample: str) -> Image.Image:
    """To that height and width, whatever its own shape."""
    return image.resize(size[::-1], Image.Resampling[resample.upper()])


def upright_rgb(image: Image.Image, value_range: ValueRange | None = None) -> Image.Image:
    image.load()  # a TIFF is turned as it loads
    return _finished(image, _orientation(image), value_range, Reading())


def _read_tiff(path: str, value_range: ValueRange | None, reading: Reading) -> Image.Image:
    from dgbench.data.images import tiff

    with tiff.TiffFile(path) as file:
        if not file.pages:
            raise UnidentifiedImageError
        page = file.pages.first
        if max(page.imagewidth * page.imagelength, page.size // 4) > MAX_PIXELS:
            raise Image.DecompressionBombError
        if tiff.has_further_pages(file):
            reading.losses.add(Loss.PAGES)
        if not tiff.is_scientific(page):
            return _read_picture(path, value_range, reading)
        image = as_image(tiff.samples_of(page), value_range, reading)
        return _finished(image, page.tags.valueof("Orientation"), value_range, reading)


def _read_picture(path: str, value_range: ValueRange | None, reading: Reading) -> Image.Image:
    with Image.open(path, formats=_FORMATS) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # A phone's JPEG holds previews as further frames, and so may a TIFF.
        if opened.format not in ("MPO", "TIFF") and getattr(opened, "is_animated", False):
            reading.losses.add(Loss.PAGES)
        samples = _deep_samples(opened, path)
        image = as_image(samples, value_range, reading) if samples else _loaded(opened, path, reading)
        return _finished(image, _orientation(opened), value_range, reading)


def _deep_samples(opened: ImageFile.ImageFile, path: str) -> Samples | None:
    """Of the files that Pillow would bring down to 8 bits before their range is known."""
    if opened.format not in ("PNG", "PPM") or not opened.tile:
        return None
    decoder, _, offset, layout = opened.tile[0]
    if layout in ("RGB;16B", "RGBA;16B", "LA;16B"):
        import imagecodecs

        values = imagecodecs.png_decode(Path(path).read_bytes())
        return Samples(values, alpha=None if values.shape[2] == 3 else "plain")
    if decoder == "ppm" and isinstance(layout, tuple) and layout[-1] > 255:
        shape = (opened.height, opened.width, len(opened.getbands()))
        values = np.frombuffer(Path(path).read_bytes(), ">u2", int(np.prod(shape)), offset)
        return Samples(values.reshape(shape), white=layout[-1])
    return None


def _loaded(opened: ImageFile.ImageFile, path: str, reading: Reading) -> Image.Image:
    try:
        opened.load()
    except OSError as error:
        if opened.format not in ("JPEG", "MPO") or "truncated" not in str(error):
            raise
        reading.losses.add(Loss.CUT_SHORT)
        return _ended_jpeg(path)
    return opened


def _ended_jpeg(path: str) -> Image.Image:
    """As viewers show it. Pillow's own switch for this would hold for every thread and every format."""
    image = Image.open(io.BytesIO(Path(path).read_bytes() + _END_OF_JPEG), formats=["JPEG"])
    rows = np.asarray(image).reshape(image.height, -1)
    filled_with_grey = np.isin(rows, (127, 128)).all(axis=1)
    if filled_with_grey.mean() > 0.5:
        raise UnreadableImage("it is cut short, and over half of the picture is missing; fetch it again")
    return image


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (
        SyntaxError,
        ValueError,
        struct.error,
    ):  # the EXIF block is damaged, and viewers ignore it
        return None


def _finished(image: Image.Image, orientation: object, value_range: ValueRange | None, reading: Reading) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image, np.uint16 if image.mode.startswith("I;16") else None)
        image = as_image(Samples(values[..., None]), value_range, reading)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if sum(image.getchannel("A").histogram()[1:240]) > 0.9 * image.width * image.height:
            reading.losses.add(Loss.SEE_THROUGH)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    return attach(reading, image.convert("RGB"))


def _why_unidentified(path: str) -> str:
    if kind := true_kind(path):
        return f"it is {kind}"
    if first_bytes(path).startswith((*_TIFF_MARKS, *_OTHER_MARKS)):
        return "its header is damaged, or of a rare kind; save it again as JPEG or PNG"
    return "it is not an image"
