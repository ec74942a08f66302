"""Any ordinary image file to upright 8-bit RGB."""

import errno
import logging
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

log = logging.getLogger(__name__)

SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm")
#: Image formats that are known by name only, so that nobody's files go missing without a word.
UNSUPPORTED = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".svg")
MAX_PIXELS = 120_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_FAULTS_OF_THE_FILE = (None, errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)

# Pillow warns from 89 million pixels on; MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(Exception):
    """The message is the reason, without the file's name."""


def open_rgb(path: str) -> Image.Image:
    if path.lower().endswith(UNSUPPORTED):  # by name, since a camera's raw file may pass for a TIFF of its preview
        raise UnreadableImage("its format is not read; convert it to JPEG or PNG")
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            return upright_rgb(image)
    except Image.DecompressionBombError:
        raise UnreadableImage(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableImage("empty, or not an image") from None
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


def upright_rgb(image: Image.Image) -> Image.Image:
    """May change `image`."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = _white_level(image.mode, values.max())
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _white_level(mode: str, brightest: float) -> int:
    """16-bit images state their range. Of 32-bit and floating ones, take the first usual range that fits."""
    if mode == "F" and brightest <= 1:
        return 1
    if mode in ("F", "I") and brightest <= 255:
        return 255
    if not 4096 <= brightest <= 65535 and brightest > 0:
        log.warning(
            "Some deep images do not span the 16-bit range, and come out nearly black or white. "
            "If they are 12-bit or of another range, rescale them to 8 or 16 bits."
        )
    return 65535
