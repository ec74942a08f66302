"""The files that a manifest's cells stand for: paths as any system writes them, or bare ids."""

import os
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.data.images.decode import SUFFIXES, UNSUPPORTED
from dgbench.data.layouts.text_table import TextTable
from dgbench.data.layouts.tree import loose_images, subfolders

#: Bare names are looked for in so many levels of folders below the manifest.
_SEARCHED_LEVELS = 2


def listed_files(table: TextTable, cells: Sequence[tuple[int, str]], root: Path, pattern: str | None) -> list[str]:
    """A file for each numbered cell, absolute or relative to `root`. `pattern` is `dataset.files`."""
    if pattern and "*" not in pattern:
        pattern = f"{pattern}/*"
    files = [_file(root, pattern.replace("*", cell) if pattern else cell) for _, cell in cells]
    is_found = any(os.path.isfile(root / file) for file in files)  # noqa: PTH113  (Path raises on a long name)
    # Where some files lie as listed, only an extension can be lacking. The others are reported as unreadable.
    sought = {file for file in files if not is_found or not file.lower().endswith(SUFFIXES + UNSUPPORTED)}
    sought = {file for file in sought if not os.path.isfile(root / file)}  # noqa: PTH113
    matches = _matches(root, sought, levels=0)
    if not matches and not is_found and not pattern:
        matches = _matches(root, {file for file in sought if "/" not in file}, _SEARCHED_LEVELS)
    if not matches and not is_found:
        raise table.error(
            cells[0][0],
            f"there is no file {root / files[0]}, nor any other that is listed, with or without an extension. Make "
            "the paths absolute, or relative to the manifest's folder. Or say where they lead, as in "
            "'dataset.files=scans/*.png', or which column holds them, in dataset.columns.path.",
        )
    for (number, cell), file in zip(cells, files, strict=True):
        if len(found := matches.get(file, [])) > 1:
            example = shlex.quote(f"dataset.files={'*'.join(found[0].rsplit(file, 1))}")
            raise table.error(number, f"{cell} may be {listing(found, 3, ' or ')}. Say which, as in {example}.")
    return [matches[file][0] if file in matches else file for file in files]


def _file(root: Path, path: str) -> str:
    """One spelling per file. `..` stays, since it may follow a symbolic link."""
    if path.startswith(("~/", "~\\")):
        path = f"{Path.home()}{path[1:]}"
    path = path.replace("\\", "/")
    # A doubled slash at the start names a network share.
    path = re.sub(r"(?<=.)/(?:\.?/)+", "/", path).removeprefix("./").removeprefix(f"{root.as_posix()}/")
    if path.isascii():
        return path
    # No matter of encoding, so the disk decides: macOS stores an accent apart from its letter, and editors join them.
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    on_disk = [os.fsdecode(form.encode()) for form in forms]  # names are UTF-8, whatever the locale
    return next((form for form in on_disk if os.access(root / form, os.F_OK)), on_disk[0])


def _matches(root: Path, sought: set[str], levels: int) -> dict[str, list[str]]:
    """For each of `sought`, the images of that name, with or without an extension, up to `levels` folders lower."""
    matches = defaultdict(list)
    for folder in sorted({file[: file.rfind("/") + 1] for file in sought}):
        for below, name in _images(root / folder, levels):
            for file in {f"{folder}{name}", f"{folder}{name.rpartition('.')[0]}"} & sought:
                matches[file].append(f"{folder}{below}{name}")
    return matches


def _images(folder: Path, levels: int) -> Iterator[tuple[str, str]]:
    """Each image's folder below `folder`, and its name."""
    try:
        names, children = loose_images(folder), subfolders(folder) if levels else []
    except UserError:
        return  # it is not there, or someone else's
    yield from (("", name) for name in names)
    for child in children:
        yield from ((f"{child.name}/{below}", name) for below, name in _images(child, levels - 1))
