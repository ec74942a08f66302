"""Corrupted images made by the imagecorruptions library, for users who lack the official set."""

import inspect
import threading
import zlib
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_value
from dgbench.data.images.sources import Images, Indices

_DISTRIBUTION = "imagecorruptions-imaug"
# The library draws from NumPy's global generator, so only one thread may use it at a time.
_GLOBAL_GENERATOR = threading.Lock()


@dataclass(frozen=True)
class Corrupted(Images):
    """Each image depends on its source, corruption and severity alone, whichever others are made."""

    clean: Images
    corruption: str
    rows: Indices
    severities: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def name(self, index: int) -> str:
        return f"{self.corruption}/{self.severities[index]}/{self.clean.name(self.rows[index])}"

    def open(self, index: int) -> Image.Image:
        row, severity = int(self.rows[index]), int(self.severities[index])
        pixels = np.array(self.clean.open(row).resize((32, 32), Image.Resampling.BILINEAR))
        seed = zlib.crc32(f"{self.corruption} {severity} {row}".encode())
        library = _library()
        takes_seed = "seed" in inspect.signature(library.corruption_dict[self.corruption]).parameters
        with _GLOBAL_GENERATOR, np.errstate(invalid="raise" if self.corruption == "spatter" else "warn"):
            np.random.seed(seed)
            try:
                corrupted = library.corrupt(pixels, severity, self.corruption, **({"seed": seed} if takes_seed else {}))
            except FloatingPointError:
                # No drop hit so small an image. The library then divides 0 by 0, and would turn it black.
                corrupted = pixels
        return Image.fromarray(corrupted)

    def take(self, indices: Indices) -> "Corrupted":
        return replace(self, rows=self.rows[indices], severities=self.severities[indices])

    def content_hash(self, cache_dir: Path) -> str:
        made_from = [self.clean.content_hash(cache_dir), self.rows.tolist(), self.severities.tolist()]
        # Under the plain name, caches and scores may hold the library's black images.
        name = "spatter without black images" if self.corruption == "spatter" else self.corruption
        return hash_value([library_version(), name, *made_from])


@cache
def library_version() -> str:
    try:
        return metadata.version(_DISTRIBUTION)
    except metadata.PackageNotFoundError:
        raise UserError(f"dataset.corruptions=generated needs a library. Run: pip install {_DISTRIBUTION}") from None


@cache
def _library() -> Any:
    try:
        import imagecorruptions
    except ImportError as error:
        raise UserError(
            f"Generating corruptions needs OpenCV, which failed to load ({error}). On a server, install "
            "the system packages libgl1 and libglib2.0-0, or replace opencv-python with opencv-python-headless."
        ) from None
    return imagecorruptions
