"""Text files in the encodings that editors, Windows and spreadsheets save."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from dgbench.errors import UserError

#: The first two need a byte-order mark. Nearly any bytes pass for the last three.
_ENCODINGS = ("utf_32", "utf_16", "utf_8", "cp1252", "utf_16_le", "utf_16_be")


def read_text(path: Path) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    texts = [re.sub(r"\r+\n|\r", "\n", text) for text in readings(raw, _ENCODINGS) if "\0" not in text]
    if not texts:
        raise UserError(f"{path} is a workbook, an archive or otherwise not text. Save it as CSV UTF-8, or unpack it.")
    text = max(texts, key=lambda text: "\n" in text)  # UTF-16 in the wrong byte order has no lines
    return text.replace("\ufeff", "").rstrip("\x1a")


def readings(raw: bytes, encodings: Sequence[str]) -> list[str]:
    """The texts that `raw` can stand for, in the order of `encodings`."""
    # Not `.best()`, which looks for prose: of 3,004 generated manifests it refused 273 and garbled 50, UTF-8 ones too.
    matches = from_bytes(raw, cp_isolation=list(encodings), threshold=math.inf, preemptive_behaviour=False)
    return [str(match) for encoding in encodings for match in matches if encoding in match.could_be_from_charset]
