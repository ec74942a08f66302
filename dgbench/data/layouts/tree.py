"""Walking folders as people really keep them. `ignore` is always `dataset.ignore`: patterns for the end of a path."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dgbench.common.errors import UserError
from dgbench.common.files import first_bytes
from dgbench.data.images.decode import SUFFIXES, UNSUPPORTED

SEARCH_DEPTH = 4
MAX_DEPTH = 50

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
#: A link of such a name was a file's. An image's is named as unreadable, and the others do not matter.
_FILES = (*SUFFIXES, *UNSUPPORTED, ".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".pdf", ".zip", ".tar", ".gz")
_JPEG_OR_PNG = (b"\xff\xd8\xff", b"\x89PNG")


def subfolders(folder: Path, ignore: Sequence[str] = ()) -> list[Path]:
    return sorted(Path(entry.path) for entry in entries(folder, ignore) if entry.is_dir())


def image_folders(folder: Path, ignore: Sequence[str] = ()) -> list[Path]:
    """The subfolders that hold an image at any depth."""
    children = _whole_subfolders(entries(folder, ignore))
    return [child for child in children if next(walk_images(child, ignore), None) is not None]


def loose_images(folder: Path, ignore: Sequence[str] = ()) -> list[str]:
    """The names of the images directly in `folder`."""
    return sorted(_images(entries(folder, ignore)))


def walk_images(folder: Path, ignore: Sequence[str] = ()) -> Iterator[str]:
    """The images below `folder`, as relative paths in no fixed order. Symbolic links are followed."""
    return _walk(folder, ignore, ())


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


def entries(folder: Path, ignore: Sequence[str] = ()) -> list[os.DirEntry[str]]:
    """All but hidden files, and what systems leave behind."""
    try:
        with os.scandir(folder) as found:
            visible = [each for each in found if not each.name.startswith(".") and each.name.lower() not in _CLUTTER]
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}. Check its permissions.") from None
    return [each for each in visible if not any(map(Path(each.path).match, ignore))] if ignore else visible


def _walk(folder: Path, ignore: Sequence[str], above: tuple[Path, ...]) -> Iterator[str]:
    real = folder.resolve()
    if real in above:
        return  # a link to a folder that is being walked
    if len(above) > MAX_DEPTH:
        raise UserError(f"{above[0]} holds folders over the limit of {MAX_DEPTH} deep. Flatten or remove them.")
    found = entries(folder, ignore)
    yield from _images(found)
    for child in _whole_subfolders(found):
        yield from (f"{child.name}/{name}" for name in _walk(child, ignore, (*above, real)))


def _whole_subfolders(found: Sequence[os.DirEntry[str]]) -> list[Path]:
    """A link that leads nowhere may have been a domain or a class, so nothing is read without it."""
    for entry in found:
        if entry.is_symlink() and not entry.name.lower().endswith(_FILES) and not os.access(entry.path, os.F_OK):
            raise UserError(
                f"{entry.path} is a link to something that is not there. Mount its disk, or mend or remove the link. "
                "In your own tree, dataset.ignore can name it."
            )
    return sorted(Path(entry.path) for entry in found if entry.is_dir())


def _images(found: Sequence[os.DirEntry[str]]) -> Iterator[str]:
    """Also those that no decoder here reads, which must stop a run rather than go missing."""
    readable = {entry.name: None for entry in found if entry.name.lower().endswith(SUFFIXES) and not entry.is_dir()}
    yield from readable
    stems = {name.rpartition(".")[0] for name in readable}
    for entry in found:
        if entry.name.lower().endswith(UNSUPPORTED) and not entry.is_dir():
            if entry.name.rpartition(".")[0] not in stems:  # a raw file beside its JPEG is the same picture
                yield entry.name
        elif "." not in entry.name and _is_picture(entry):
            yield entry.name


def _is_picture(entry: os.DirEntry[str]) -> bool:
    """Downloads often lack an extension."""
    return entry.is_file() and os.access(entry.path, os.R_OK) and first_bytes(entry.path).startswith(_JPEG_OR_PNG)
