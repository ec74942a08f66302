"""Text files in the encodings that editors, Windows and spreadsheets save."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from dgbench.cautions import caution
from dgbench.errors import UserError

#: The first two need a byte-order mark. Nearly any bytes pass for the last three.
_ENCODINGS = ("utf_32", "utf_16", "utf_8", "cp1252", "utf_16_le", "utf_16_be")
_EXAMPLES = "Common ones: utf-8, cp1250 (Central European), cp1251 (Cyrillic), gbk (Chinese), cp932 (Japanese)."
_LINE_END = re.compile(r"\r+\n|\r|\n")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with `\\n` for every kind of line end. Without `encoding`, it is found out."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    text = _decoded(path, raw, encoding) if encoding else _detected(path, raw)
    return _LINE_END.sub("\n", text).replace("\ufeff", "").rstrip("\x1a")


def _decoded(path: Path, raw: bytes, encoding: str) -> str:
    try:
        return raw.decode(encoding)
    except LookupError:
        raise UserError(f"dataset.encoding={encoding} is no encoding. {_EXAMPLES}") from None
    except UnicodeError as error:
        raise UserError(f"{path} is not in dataset.encoding={encoding} ({error}). {_EXAMPLES}") from None


def _detected(path: Path, raw: bytes) -> str:
    texts = [text for text in readings(raw, _ENCODINGS) if "\0" not in text]
    # UTF-16 of the wrong byte order, or made of single bytes, has no lines.
    with_lines = [text for text in texts if _LINE_END.search(text)]
    if not texts or (not with_lines and b"\n" in raw):
        if b"\0" in raw:
            raise UserError(
                f"{path} is a workbook, an archive or otherwise not text. Save it as CSV UTF-8, or unpack it."
            )
        raise UserError(
            f"{path} is not Unicode. Save it as UTF-8, or name its encoding in dataset.encoding. {_EXAMPLES}"
        )
    text = (with_lines or texts)[0]
    is_western_guess = len(text) == len(raw) and not text.isascii()
    if is_western_guess:
        word = next(word for word in re.split(r"[ \t\r\n,;|/\\]", text) if not word.isascii())
        caution(
            f"{path.name} is not Unicode, and is read as cp1252 (Western), which gives {word[:40]!r}. "
            f"Confirm that with dataset.encoding=cp1252, or name the right one. {_EXAMPLES}"
        )
    return text


def readings(raw: bytes, encodings: Sequence[str]) -> list[str]:
    """The texts that `raw` can stand for, in the order of `encodings`."""
    # Not `.best()`, which looks for prose: of 3,004 generated manifests it refused 273 and garbled 50, UTF-8 ones too.
    matches = from_bytes(raw, cp_isolation=list(encodings), threshold=math.inf, preemptive_behaviour=False)
    return [str(match) for encoding in encodings for match in matches if encoding in match.could_be_from_charset]
