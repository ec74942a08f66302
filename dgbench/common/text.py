"""Users' text stays text: in a terminal, in a spreadsheet, and in a command that dgbench suggests."""

import base64
import csv
import io
import json
import re
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.cells import cell_len

from dgbench.common.places import default_runs_dir

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelt out, since names from archives and servers could steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def show(text: str = "", indent: int = 0) -> None:
    print(textwrap.indent(printable(text), " " * indent), flush=True)


def table(rows: Sequence[Sequence[str]], *, numbers: bool) -> str:
    """Aligned columns. With `numbers`, all but the first are aligned to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        padding = " " * (widths[place] - cell_len(cell))
        return padding + cell if numbers and place else cell + padding

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows)


def never_a_formula(value: object) -> object:
    """Spreadsheets run a cell that starts with one of these characters, unless it is a plain number."""
    risky = (
        isinstance(value, str)
        and re.match(r"[=+\-@\t\r]", value)
        and not re.fullmatch(r"[+-]\d+(\.\d+)?(e[+-]\d+)?", value)
    )
    return f"'{value}" if risky else value


def data_url(image: bytes, kind: str) -> str:
    """For a page that holds its own pictures."""
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(never_a_formula, row) for row in rows)
    return text.getvalue()


_PLAIN_WORD = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./+-]*", re.ASCII | re.IGNORECASE)
#: Hydra's quotes around a path, which dgbench adds itself.
_NEEDLESS_QUOTES = re.compile(r"^(\w+_(?:dir|root)=|dataset\.path=)'([\w./-]+)'$")


def without_interpolations(text: str) -> str:
    """Escaped so that OmegaConf reads each `${` as text."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def quoted(text: str) -> str:
    """In Hydra's grammar, where a backslash is special only before a quote or a `${`."""
    escaped = re.sub(r"(\\*)'", r"\1\1\\'", without_interpolations(text))
    return "'" + re.sub(r"(\\+)\Z", r"\1\1", escaped) + "'"


def command_line(words: Sequence[str]) -> str:
    """As `shlex.join`, but readable where a word has Hydra's own quotes."""
    is_inert_in_double_quotes = re.compile(r"""[^"$`\\!]*""").fullmatch
    return " ".join(
        f'"{word}"' if "'" in word and is_inert_in_double_quotes(word) else shlex.quote(word) for word in words
    )


def as_value(text: str) -> str:
    return text if _PLAIN_WORD.fullmatch(text) else quoted(text)


def as_word(value: object) -> str:
    """Any value of a key, as a command writes it."""
    if isinstance(value, Mapping):
        if all(isinstance(name, str) and name == as_value(name) for name in value):
            return "{" + ",".join(f"{name}:{as_word(each)}" for name, each in value.items()) + "}"
        return json.dumps(value, ensure_ascii=False)  # as train.class_weights takes any names
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_word, value))}]"
    if isinstance(value, str):
        return as_value(value)
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def as_names(names: Sequence[str]) -> str:
    """One name, or a list of several."""
    return as_value(names[0]) if len(names) == 1 else f"[{','.join(map(as_value, names))}]"


def words_without(overrides: Sequence[str], keys: Sequence[str]) -> list[str]:
    """A recorded command, as a user would type it, without those keys and the keys below them."""
    starts = tuple(key + sign for key in keys for sign in "=.")
    return [_NEEDLESS_QUOTES.sub(r"\1\2", word) for word in overrides if not word.lstrip("+").startswith(starts)]


def in_runs_dir(words: Sequence[str], runs_dir: Path) -> list[str]:
    """A recorded command, for the folder where its runs lie now."""
    kept = [word for word in words if not word.startswith("runs_dir=")]
    is_default = runs_dir.resolve() == default_runs_dir().resolve()
    return kept if is_default else [*kept, f"runs_dir={as_value(str(runs_dir))}"]
