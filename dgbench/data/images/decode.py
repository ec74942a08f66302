"""Any ordinary image file to upright 8-bit RGB. `losses.reading_of` tells what that lost of it."""

import errno
import io
import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from dgbench.common.files import first_bytes, true_kind
from dgbench.data.images.decoding import Decoding, require_page
from dgbench.data.images.depth import Samples, as_image, with_bands
from dgbench.data.images.losses import Loss, Reading, attach

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".tga"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
#: Image formats that are known by name only, so that nobody's files go missing without a word.
UNSUPPORTED = (
    *(".heic", ".heif", ".jxl", ".jp2", ".j2k", ".pcx", ".psd", ".exr", ".hdr", ".svg"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".dcm", ".nii", ".nii.gz", ".svs", ".ndpi", ".czi", ".nd2", ".fits"),
)
MAX_PIXELS = 120_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHER_MARKS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF", b"BM")
_BY_DEFAULT = Decoding()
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


def open_rgb(path: str, decoding: Decoding = _BY_DEFAULT) -> Image.Image:
    if path.lower().endswith(UNSUPPORTED):  # by name, since a camera's raw file may pass for a TIFF of its preview
        raise UnreadableImage("its format is not read; convert it to JPEG or PNG")
    try:
        read = _read_tiff if first_bytes(path).startswith(_TIFF_MARKS) else _read_picture
        return read(path, decoding, Reading())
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


def upright_rgb(image: Image.Image, decoding: Decoding = _BY_DEFAULT) -> Image.Image:
    image.load()  # a TIFF is turned as it loads
    reading = Reading()
    if image.format == "TIFF" and image.mode in ("RGBA", "LA"):  # as its file would be read
        samples = with_bands(Samples(np.asarray(image), alpha="plain"), decoding.bands, reading)
        return _finished(as_image(samples, None, reading), None, decoding, reading)
    return _finished(image, _orientation(image), decoding, reading)


def _read_tiff(path: str, decoding: Decoding, reading: Reading) -> Image.Image:
    from dgbench.data.images import tiff

    with tiff.TiffFile(path) as file:
        if not file.pages:
            raise UnidentifiedImageError
        page, layer, has_several = tiff.chosen_page(file, decoding.page or 1)
        if max(page.imagewidth * page.imagelength, page.size // 4) > MAX_PIXELS:
            raise Image.DecompressionBombError
        if has_several:
            reading.losses.add(Loss.PAGES)
        if tiff.is_scientific(page):
            samples = with_bands(tiff.samples_of(page, layer), decoding.bands, reading)
            image = as_image(samples, decoding.value_range, reading)
            return _finished(image, page.tags.valueof("Orientation"), decoding, reading)
    with Image.open(path, formats=["TIFF"]) as opened:
        opened.seek(page.index)
        opened.load()
        return _finished(opened, _orientation(opened), decoding, reading)


def _read_picture(path: str, decoding: Decoding, reading: Reading) -> Image.Image:
    # A TGA file begins with no mark, so much else would pass for one.
    formats = (*_FORMATS, "TGA") if path.lower().endswith(".tga") else _FORMATS
    with Image.open(path, formats=formats) as opened:
        if opened.format != "MPO" and getattr(opened, "is_animated", False):  # a phone's JPEG holds previews as frames
            reading.losses.add(Loss.PAGES)
            if decoding.page:
                require_page(decoding.page, getattr(opened, "n_frames", 1))
                opened.seek(decoding.page - 1)
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        reading.is_ordinary = opened.format not in ("AVIF", "TGA")
        samples = _deep_samples(opened, path)
        image = as_image(samples, decoding.value_range, reading) if samples else _loaded(opened, path, reading)
        if opened.format == "TGA" and image.mode == "RGBA" and not image.getchannel("A").getbbox():
            image = image.convert("RGB")  # many writers leave an unused fourth byte at 0
        return _finished(image, _orientation(opened), decoding, reading)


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


def _finished(image: Image.Image, orientation: object, decoding: Decoding, reading: Reading) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image, np.uint16 if image.mode.startswith("I;16") else None)
        image = as_image(Samples(values[..., None]), decoding.value_range, reading)
    if decoding.strict and (what := reading.open_key(decoding)):
        raise UnreadableImage(f"it has {what} was set for the run; save it as 8-bit RGB")
    if image.has_transparency_data:
        image = image.convert("RGBA")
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
