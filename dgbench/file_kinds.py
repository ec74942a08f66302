"""Tells what a file that would not open really is. A failed download often keeps the name of what was wanted."""

from pathlib import Path

_AGAIN = "fetch it again"
_CONVERT = "convert it to JPEG or PNG"
#: Where a mark stands, the mark in lower case, and what it tells.
_MARKS = (
    (0, b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
    (0, b"<!doctype html", f"a web page; {_AGAIN}"),
    (0, b"<html", f"a web page; {_AGAIN}"),
    (0, b"%pdf", f"a PDF document; {_CONVERT}"),
    (0, b"<svg", f"an SVG drawing; {_CONVERT}"),
    (4, b"ftypheic", f"a HEIC image; {_CONVERT}"),
    (4, b"ftypheix", f"a HEIC image; {_CONVERT}"),
    (4, b"ftypmif1", f"a HEIF image; {_CONVERT}"),
    (4, b"jp  \r\n", f"a JPEG 2000 image; {_CONVERT}"),
    (4, b"jxl \r\n", f"a JPEG XL image; {_CONVERT}"),
    (128, b"dicm", f"a DICOM file; {_CONVERT}"),
)


def first_bytes(path: Path | str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(1024)


def true_kind(path: Path | str) -> str | None:
    """What it is and what to do, to follow "it is". `None` if it is nothing that is known here."""
    head = first_bytes(path)
    if not head:
        return f"empty; {_AGAIN}"
    for place, mark, kind in _MARKS:
        if head[place:].lstrip().lower().startswith(mark):
            return kind
    return None
