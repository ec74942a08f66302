"""The words of the commands that dgbench suggests, which must run as they are printed."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

_PLAIN_WORD = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)
#: Hydra's quotes around a path, which dgbench adds itself.
_NEEDLESS_QUOTES = re.compile(r"^(\w+_(?:dir|root)=|dataset\.path=)'([\w./-]+)'$")


def quoted(text: str) -> str:
    """In Hydra's grammar, where a backslash is special only before a quote or a `${`."""
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    escaped = re.sub(r"(\\*)'", r"\1\1\\'", escaped)
    return "'" + re.sub(r"(\\+)\Z", r"\1\1", escaped) + "'"


def command_line(words: Sequence[str]) -> str:
    """As `shlex.join`, but readable where a word has Hydra's own quotes."""
    is_inert_in_double_quotes = re.compile(r"""[^"$`\\!]*""").fullmatch
    return " ".join(
        f'"{word}"' if "'" in word and is_inert_in_double_quotes(word) else shlex.quote(word) for word in words
    )


def as_value(text: str) -> str:
    return text if _PLAIN_WORD.fullmatch(text) else quoted(text)


def as_names(names: Sequence[str]) -> str:
    """One name, or a list of several."""
    return as_value(names[0]) if len(names) == 1 else f"[{','.join(map(as_value, names))}]"


def words_without(overrides: Sequence[str], keys: Sequence[str]) -> list[str]:
    """A recorded command, as a user would type it, without those keys and the keys below them."""
    starts = tuple(key + sign for key in keys for sign in "=.")
    return [_NEEDLESS_QUOTES.sub(r"\1\2", word) for word in overrides if not word.lstrip("+").startswith(starts)]


def default_runs_dir() -> Path:
    return Path(os.environ.get("DGBENCH_RUNS", "runs")).expanduser()


def default_data_root() -> Path:
    return Path(os.environ.get("DGBENCH_DATA", "data")).expanduser()


def default_cache_dir() -> Path:
    return Path(os.environ.get("DGBENCH_CACHE") or user_cache_path("dgbench")).expanduser()


def in_runs_dir(words: Sequence[str], runs_dir: Path) -> list[str]:
    """A recorded command, for the folder where its runs lie now."""
    kept = [word for word in words if not word.startswith("runs_dir=")]
    is_default = runs_dir.resolve() == default_runs_dir().resolve()
    return kept if is_default else [*kept, f"runs_dir={as_value(str(runs_dir))}"]
