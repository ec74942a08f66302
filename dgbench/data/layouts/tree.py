"""Walking folders as people really keep them."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from dgbench.cautions import caution
from dgbench.data.images.decode import SUFFIXES, UNSUPPORTED
from dgbench.errors import UserError

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_LIKE_A_FILE = re.compile(r"\.[a-z]\w{1,4}$", re.IGNORECASE)
SEARCH_DEPTH = 4


def short_name(path: Path) -> str:
    """Enough to find it, in a note that is printed under a table."""
    return f"{path.parent.name}/{path.name}"


def subfolders(folder: Path) -> list[Path]:
    return sorted(Path(entry.path) for entry in _entries(folder) if entry.is_dir())


def image_folders(folder: Path) -> list[Path]:
    """The subfolders that hold an image at any depth."""
    for entry in _entries(folder):
        _warn_if_dangling(entry)
    return [child for child in subfolders(folder) if next(walk_images(child), None) is not None]


def loose_images(folder: Path) -> list[str]:
    """The names of the images directly in `folder`."""
    return sorted(entry.name for entry in _entries(folder) if _is_image(entry))


def walk_images(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> Iterator[str]:
    """The images below `folder`, as relative paths in no fixed order. Symbolic links are followed."""
    for name in _walk_files(folder, frozenset()):
        if name.lower().endswith(suffixes):
            yield name
        elif name.lower().endswith(UNSUPPORTED):
            suffix = Path(name).suffix.lower()
            caution(f"{suffix} files cannot be read, and are left out. Convert them to JPEG or PNG.")


def file_order(name: str) -> tuple[str, str]:
    """A sort key that ignores letter case, Unicode form and format, so that every copy sorts alike."""
    return unicodedata.normalize("NFC", name).casefold().rpartition(".")[0], name


def find_folder(start: Path, matches: Callable[[Path], bool], depth: int = SEARCH_DEPTH) -> Path | None:
    """The shallowest folder at or below `start` that `matches`: archives unpack into folders of their own."""
    level = [start] if start.is_dir() else []
    for _ in range(depth + 1):
        if found := next(filter(matches, level), None):
            return found
        level = [child for folder in level for child in subfolders(folder)]
    return None


def _walk_files(folder: Path, above: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in above:
        return  # a link to a folder that is being walked
    for entry in _entries(folder):
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in _walk_files(Path(entry.path), above | {real}))
        else:
            _warn_if_dangling(entry)
            yield entry.name


def _warn_if_dangling(entry: os.DirEntry[str]) -> None:
    """If it was a folder's link. An image's is named as unreadable, and other files do not matter."""
    if entry.is_symlink() and not _LIKE_A_FILE.search(entry.name) and not os.access(entry.path, os.F_OK):
        caution(
            f"{short_name(Path(entry.path))} is a link to something that is not there, and is left out. "
            "Mount its disk, or mend or remove the link."
        )


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(SUFFIXES) and not entry.is_dir()


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (e for e in entries if not e.name.startswith(".") and e.name.lower() not in _CLUTTER)
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}. Check its permissions.") from None
