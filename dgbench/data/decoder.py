"""Any ordinary image file to upright 8-bit RGB. `reading_of` tells what that lost of it."""

import errno
import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from dgbench.common.files import first_bytes, true_kind
from dgbench.common.settings import DatasetSettings

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

#: The values that become black and white.
ValueRange = tuple[float, float]

#: An image that uses no more of the range than this comes out nearly all of one colour.
FLAT_SHARE = 1 / 16
#: Sharpening and resampling leave a range by about this share.
OVERSHOOT = 0.05
#: Floats that are meant to end at 1 overshoot it after sharpening or resampling.
_HIGHEST_UNIT_VALUE = 1.5
#: This many of an image's values may be hot or dead pixels, or this share of a large image's.
_STRAY_VALUES, _STRAY_SHARE = 16, 2e-4
#: TIFF's numbers for how bands are to be read.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_COLOUR_BANDS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3}
_ALPHAS: dict[int, Literal["plain", "multiplied"]] = {1: "multiplied", 2: "plain"}
_INFO_KEY = "dgbench_reading"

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


@dataclass(frozen=True)
class Decoding:
    """As the keys of `dataset` with these names."""

    value_range: ValueRange | None = None
    bands: tuple[int, ...] | None = None
    page: int | None = None
    #: Whether an image that these leave ambiguous is unreadable. If not, its reading notes what was guessed.
    strict: bool = False

    @classmethod
    def of(cls, settings: DatasetSettings, strict: bool = False) -> Self:
        return cls(settings.value_range, settings.bands, settings.page, strict)


def _require_page(number: int, count: int) -> None:
    if 1 < count < number:
        raise ValueError(f"it has {count} pages or frames, but dataset.page is {number}")


class Loss(StrEnum):
    CUT_SHORT = "cut_short"
    PAGES = "pages"
    BANDS = "bands"
    CLIPPED = "clipped"
    FLAT = "flat"


@dataclass
class Reading:
    """How one image was read."""

    losses: set[Loss] = field(default_factory=set)
    #: False if another decoder might well give other pixels, as for any image of more than 8 bits.
    is_ordinary: bool = True
    #: Of such an image: its type of number, and its lowest and highest value, hot pixels aside.
    kind: str | None = None
    extent: ValueRange = (0, 0)
    #: The value that was taken for white, where there was no range.
    guessed_white: int | None = None
    #: How it was turned upright.
    turn: Image.Transpose | None = None

    def open_key(self, decoding: Decoding) -> str | None:
        """What this image has, and the key that would say how to read it."""
        if Loss.BANDS in self.losses and not decoding.bands:
            return "bands other than grey or RGB, and no dataset.bands"
        if Loss.PAGES in self.losses and not decoding.page:
            return "several pages or frames, and no dataset.page"
        if self.losses & {Loss.CLIPPED, Loss.FLAT} and not decoding.value_range:
            return f"values {from_to(self.extent)}, and no dataset.value_range"
        return None


def reading_of(image: Image.Image) -> Reading:
    return image.info.get(_INFO_KEY) or Reading()


def from_to(values: ValueRange) -> str:
    return f"from {values[0]:g} to {values[1]:g}"


_BY_DEFAULT = Decoding()


@dataclass(frozen=True)
class Samples:
    #: H×W×bands.
    values: np.ndarray
    #: The last band is transparency, by which the others may be multiplied already.
    alpha: Literal["plain", "multiplied"] | None = None
    #: The largest value, where the file states one apart from its type.
    white: int | None = None
    white_is_zero: bool = False

    @property
    def opaque(self) -> int:
        return 1 if self.values.dtype.kind == "f" else self.white or int(np.iinfo(self.values.dtype).max)


class UnreadableImage(Exception):
    """The message is the reason, without the file's name."""


def open_rgb(path: str, decoding: Decoding = _BY_DEFAULT) -> Image.Image:
    with _reading(path):
        read = _read_tiff if first_bytes(path).startswith(_TIFF_MARKS) else _read_picture
        return read(path, decoding, Reading())


def open_as_saved(path: str) -> tuple[Image.Image, str | None]:
    """Upright, but with the file's own values, as a mask needs them; and its format."""
    with _reading(path), Image.open(path, formats=_FORMATS) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if opened.format != "MPO" and getattr(opened, "is_animated", False):
            raise ValueError("it has several pages or frames; save one")
        opened.load()
        turn = _TURNS.get(_orientation(opened))
        return opened.copy() if turn is None else opened.transpose(turn), opened.format


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """Any fault of the file becomes `UnreadableImage`."""
    if path.lower().endswith(UNSUPPORTED):  # by name, since a camera's raw file may pass for a TIFF of its preview
        raise UnreadableImage("its format is not read; convert it to JPEG or PNG")
    try:
        yield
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
        samples = _with_bands(Samples(np.asarray(image), alpha="plain"), decoding.bands, reading)
        return _finished(_as_image(samples, None, reading), None, decoding, reading)
    return _finished(image, _orientation(image), decoding, reading)


def _read_tiff(path: str, decoding: Decoding, reading: Reading) -> Image.Image:
    from tifffile import TiffFile

    with TiffFile(path) as file:
        if not file.pages:
            raise UnidentifiedImageError
        page, layer, has_several = _chosen_page(file, decoding.page or 1)
        if max(page.imagewidth * page.imagelength, page.size // 4) > MAX_PIXELS:
            raise Image.DecompressionBombError
        if has_several:
            reading.losses.add(Loss.PAGES)
        if _is_scientific(page):
            samples = _with_bands(_samples_of(page, layer), decoding.bands, reading)
            image = _as_image(samples, decoding.value_range, reading)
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
                _require_page(decoding.page, getattr(opened, "n_frames", 1))
                opened.seek(decoding.page - 1)
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        reading.is_ordinary = opened.format not in ("AVIF", "TGA")
        samples = _deep_samples(opened, path)
        image = _as_image(samples, decoding.value_range, reading) if samples else _loaded(opened, path, reading)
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
    except (SyntaxError, ValueError, struct.error):  # the EXIF block is damaged, and viewers ignore it
        return None


def _finished(image: Image.Image, orientation: object, decoding: Decoding, reading: Reading) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image, np.uint16 if image.mode.startswith("I;16") else None)
        image = _as_image(Samples(values[..., None]), decoding.value_range, reading)
    if decoding.strict and (what := reading.open_key(decoding)):
        raise UnreadableImage(f"it has {what} was set for the run; save it as 8-bit RGB")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if orientation in _TURNS:
        reading.turn = _TURNS[orientation]
        image = image.transpose(reading.turn)
    image = image.convert("RGB")
    image.info = {_INFO_KEY: reading}  # in place of the file's own metadata, so that it is not turned again
    return image


def _why_unidentified(path: str) -> str:
    if kind := true_kind(path):
        return f"it is {kind}"
    if first_bytes(path).startswith((*_TIFF_MARKS, *_OTHER_MARKS)):
        return "its header is damaged, or of a rare kind; save it again as JPEG or PNG"
    return "it is not an image"


def _with_bands(samples: Samples, bands: tuple[int, ...] | None, reading: Reading) -> Samples:
    """Of a TIFF, whose writers call a fourth band transparency unasked. Grey and RGB stay as they are."""
    values, count = samples.values, samples.values.shape[2]
    if count in (1, 3):
        return replace(samples, alpha=None)
    if not bands and count in (2, 4) and (values[..., -1] == samples.opaque).all():
        return replace(samples, values=values[..., :-1], alpha=None)
    reading.losses.add(Loss.BANDS)
    if not bands:
        return samples
    if max(bands) > count:
        raise ValueError(f"it has {count} bands, but dataset.bands names band {max(bands)}")
    return replace(samples, values=values[..., [band - 1 for band in bands]], alpha=None)


def _as_image(samples: Samples, value_range: ValueRange | None, reading: Reading) -> Image.Image:
    """RGB or RGBA. Notes in `reading` what was lost."""
    bands = samples.values[..., :-1] if samples.alpha else samples.values
    bands = bands[..., :3] if bands.shape[2] >= 3 else bands[..., :1]
    levels = bands if bands.dtype == np.uint8 else _levels(bands, samples.white, value_range, reading)
    if samples.white_is_zero:
        levels = 255 - levels
    colour = np.broadcast_to(levels, (*levels.shape[:2], 3))
    if not samples.alpha:
        return Image.fromarray(colour)
    both = np.concatenate([colour, _scaled(samples.values[..., -1:], 0, samples.opaque)], axis=2)
    mode = "RGBa" if samples.alpha == "multiplied" else "RGBA"
    return Image.frombytes(mode, both.shape[1::-1], both.tobytes()).convert("RGBA")


def _levels(
    values: np.ndarray, stated_white: int | None, value_range: ValueRange | None, reading: Reading
) -> NDArray[np.uint8]:
    reading.is_ordinary = False
    if stated_white and stated_white < 65535 and not value_range:
        return _scaled(values, 0, stated_white)
    low, middle, high = _low_middle_high(values)
    reading.kind, reading.extent = values.dtype.name, (low, high)
    if value_range:
        black, white = value_range
        is_clipped = middle > white  # a window on a scan is meant to cut off much, above all the background
    else:
        reading.guessed_white = _usual_white(values.dtype, high) if high > 0 else None
        black, white = 0, reading.guessed_white or 65535
        is_clipped = low < -OVERSHOOT * max(high, 0) or high > (1 + OVERSHOOT) * white
    if is_clipped:
        reading.losses.add(Loss.CLIPPED)
    elif low < high and min(high, white) - (max(low, black) if value_range else 0) <= (white - black) * FLAT_SHARE:
        reading.losses.add(Loss.FLAT)
    if (black, white) == (0, 65535) and values.dtype == np.uint16 and values.shape[2] == 3 and not value_range:
        return (values >> 8).astype(np.uint8)  # as Pillow reads 16-bit colour, and so as other programs train on it
    return _scaled(values, black, white)


def _low_middle_high(values: np.ndarray) -> tuple[float, float, float]:
    numbers = values[np.isfinite(values)]
    if not numbers.size:
        return 0.0, 0.0, 0.0
    stray = min(max(_STRAY_VALUES, int(_STRAY_SHARE * numbers.size)), numbers.size // 16)
    places = [stray, numbers.size // 2, numbers.size - 1 - stray]
    low, middle, high = map(float, np.partition(numbers, places)[places])
    return low, middle, high


def _usual_white(kind: np.dtype, high: float) -> int:
    """Without a range, as when a run's sources have only 8 bits: the first usual one that fits the type."""
    if kind.kind == "f" and high <= _HIGHEST_UNIT_VALUE:
        return 1
    if kind.name != "uint16" and high <= 255 * (1 + OVERSHOOT):
        return 255
    return 65535


def _scaled(values: np.ndarray, black: float, white: float) -> NDArray[np.uint8]:
    exact = values.astype(np.float32 if black == 0 else np.float64)  # an offset would eat float32's digits
    inside = np.nan_to_num(exact, nan=black).clip(black, white)
    return ((inside - black) * (255 / (white - black))).round().astype(np.uint8)


def _is_scientific(page: "TiffPage") -> bool:
    colours = _COLOUR_BANDS.get(page.photometric)
    if colours is None:  # a palette, CMYK or the like
        return False
    return page.dtype not in (np.uint8, np.bool_) or page.imagedepth > 1 or page.samplesperpixel > colours


def _chosen_page(file: "TiffFile", number: int) -> tuple["TiffPage", int, bool]:
    """The page with that number from 1, its layer if it is a volume, and whether the file has several.

    Smaller copies and masks are not counted. A file's only page stands for any number.
    """
    pages = (each.aspage() for each in file.pages)
    counted = (page for page in pages if not (page.index and (page.is_reduced or page.is_mask)))
    layers = list(islice(((page, layer) for page in counted for layer in range(page.imagedepth)), number + 1))
    _require_page(number, len(layers))
    return *layers[min(number, len(layers)) - 1], len(layers) > 1


def _samples_of(page: "TiffPage", layer: int) -> Samples:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, layer]  # bands are stored as planes, or within each pixel
    values = np.concatenate(list(planes), axis=2)
    if values.dtype.kind == "c":
        raise ValueError("its values are complex numbers; save their magnitude")
    is_packed = values.dtype.kind == "u" and page.bitspersample < 8 * values.itemsize
    return Samples(
        values,
        alpha=_alpha(page),
        white=2**page.bitspersample - 1 if is_packed else None,
        white_is_zero=page.photometric == _WHITE_IS_ZERO,
    )


def _alpha(page: "TiffPage") -> Literal["plain", "multiplied"] | None:
    """Writers mark the fourth of many bands as alpha unasked, so only a single extra band counts."""
    if page.photometric == _RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return "plain"  # as Pillow takes it
    return _ALPHAS.get(page.extrasamples[0]) if len(page.extrasamples) == 1 else None
