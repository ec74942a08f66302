"""Text files in the encodings that editors, Windows and spreadsheets save."""

import codecs
import re
from pathlib import Path

from dgbench.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
#: How zip files (.xlsx, .ods, .numbers), .xls files and gzip files begin.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


def read_text(path: Path) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if raw.startswith(_WORKBOOKS):
        raise UserError(f"{path} is a workbook or an archive, not text. Save it as CSV UTF-8, or unpack it.")
    for encoding in _encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            return re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", "")).rstrip("\x1a")
    raise UserError(f"{path} is not a text file. Save it as UTF-8 text.")


def _encodings(raw: bytes) -> list[str]:
    marked = [encoding for mark, encoding in _MARKS if raw.startswith(mark)]
    if not marked and b"\0" in raw[:2]:
        return ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    return marked[:1] or ["utf-8", "cp1252"]
