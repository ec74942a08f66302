"""Where a domain's images come from: files, or an array."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgbench.common.console import counting
from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_file, remembered, stat_signature
from dgbench.data.decoder import Decoding, may_pass, open_rgb

Indices = NDArray[np.int64]
Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]


class Images(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """How predictions and messages refer to an image."""

    @abstractmethod
    def open(self, index: int) -> Image.Image:
        """In RGB, at its own size. May raise `UnreadableImage`."""

    @abstractmethod
    def take(self, indices: Indices) -> "Images": ...

    @abstractmethod
    def content_hash(self, cache_dir: Path) -> str:
        """Depends on the images and their order, not on their names or where they lie."""

    def as_array(self, size: tuple[int, int]) -> Pixels | None:
        """The pixels, if they already have this size and so need no cache."""
        return None

    def read_with(self, decoding: Decoding) -> "Images":
        """The same images. Only those of files can need a range, a band or a page."""
        return self


@dataclass(frozen=True)
class ImageFiles(Images):
    root: Path
    #: Relative to `root`, or absolute.
    files: Sequence[str]
    decoding: Decoding = field(default_factory=Decoding)

    def __len__(self) -> int:
        return len(self.files)

    def name(self, index: int) -> str:
        return self.files[index]

    def path(self, index: int) -> str:
        file = self.files[index]
        return file if file.startswith("/") or file[1:2] == ":" else f"{self.root}/{file}"

    def open(self, index: int) -> Image.Image:
        return open_rgb(self.path(index), self.decoding)

    def take(self, indices: Indices) -> "ImageFiles":
        return replace(self, files=[self.files[index] for index in indices])

    def read_with(self, decoding: Decoding) -> "ImageFiles":
        return replace(self, decoding=decoding)

    def content_hash(self, cache_dir: Path) -> str:
        signature = self._signature()
        return remembered(cache_dir, signature, lambda: self._hash_files(signature))

    def _signature(self) -> str:
        return stat_signature(map(self.path, range(len(self))))

    def _hash_files(self, signature: str) -> str:
        digest, missed = hashlib.sha256(), []
        with counting("Reading images", len(self)) as advance:
            for path in map(self.path, range(len(self))):
                try:
                    digest.update(hash_file(path).encode())
                except OSError as error:
                    if may_pass(error):
                        raise
                    digest.update(b"unreadable")  # decoding names it
                    missed.append(Path(path))
                advance(1)
        # The hash is remembered, so it must not be of files that were away for a moment.
        if self._signature() != signature or any(os.access(path, os.R_OK) and path.is_file() for path in missed):
            raise UserError(f"The images in {self.root} changed while they were read. Run again once they are at rest.")
        return digest.hexdigest()


@dataclass(frozen=True)
class ImageArray(Images):
    #: N×H×W×3.
    pixels: Pixels
    #: Each image's place in the array that was first read.
    numbers: Indices | None = None
    #: The file that `pixels` maps whole, so that it is hashed only when it changes.
    file: Path | None = None

    def __len__(self) -> int:
        return len(self.pixels)

    def name(self, index: int) -> str:
        return str(index if self.numbers is None else self.numbers[index])

    def open(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index])

    def take(self, indices: Indices) -> "ImageArray":
        return ImageArray(self.pixels[indices], indices if self.numbers is None else self.numbers[indices])

    def content_hash(self, cache_dir: Path) -> str:
        if self.file is None:
            return self._hash_pixels()
        return remembered(cache_dir, f"{stat_signature([self.file])}-pixels", self._hash_pixels)

    def as_array(self, size: tuple[int, int]) -> Pixels | None:
        return self.pixels if self.pixels.shape[1:3] == size else None

    def _hash_pixels(self) -> str:
        digest = hashlib.sha256(str(self.pixels.shape).encode())
        digest.update(np.ascontiguousarray(self.pixels).data)
        return digest.hexdigest()
