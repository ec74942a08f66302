"""Text files: UTF-8, or what a byte-order mark or `dataset.encoding` says."""

from pathlib import Path

import webencodings

from dgbench.common.errors import UserError

MAX_BYTES = 500_000_000
_EXAMPLES = (
    "Common ones: cp1252 (Western), cp1250 (Central European), cp1251 (Cyrillic), gbk (Chinese), cp932 (Japanese)."
)


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Remove columns or rows.")
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if raw.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise UserError(f"{path} is a workbook or an archive, not text. Save it as CSV UTF-8 or .xlsx, or unpack it.")
    text = decode(raw, encoding, str(path))
    del raw  # a large file fits the memory twice, but not much more often
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")


def decode(raw: bytes, encoding: str | None, what: str) -> str:
    """`what` names the bytes in a message."""
    try:
        text: str = raw.decode(encoding) if encoding else webencodings.decode(raw, "utf-8", "strict")[0]
        if 10 * text.count("\0") <= len(text):  # UTF-16 without its mark is valid UTF-8, and full of these
            return text.replace("\0", "")  # a few are the padding of a database's export
    except LookupError:
        raise UserError(f"dataset.encoding={encoding} is no encoding. {_EXAMPLES}") from None
    except UnicodeError:
        pass
    expected = f"in dataset.encoding={encoding}" if encoding else "UTF-8"
    raise UserError(
        f"{what} is not {expected}. Save it as UTF-8, or name its encoding in dataset.encoding. {_EXAMPLES}"
    )
