"""What a manifest's cells say: a class, a split, nothing at all, or something that is no class."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.data.names import name_key
from dgbench.data.readers.class_folders import SPLIT_NAMES
from dgbench.data.readers.tables import NULL, TextTable, plain

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

#: How R, pandas, spreadsheets and databases write that a value is missing.
_MISSING = {NULL, "NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NV", "NaN", "nan", "NAN", "NULL", "null", "\\N"}
_MISSING |= {"unlabeled", "unlabelled", "Unlabeled", "Unlabelled"}
#: These may just as well be names.
_DOUBTFUL = re.compile(
    r"None|na|-?[Ii]nf(inity)?|[Uu]nknown|UNKNOWN|[Mm]issing|MISSING|\?+|[-–—]+|\.|-1(\.0+)?|-9+(\.0+)?|#[A-Z/0]+[!?]|"
)
#: Published tables use these for validation and for the test alike.
_SECOND_SPLITS = {"eval", "evaluation", "holdout", "heldout", "tune", "tuning"}
_BITS = {"0": 0, "0,0": 0, "false": 0, "no": 0, "": 0, "1": 1, "1,0": 1, "true": 1, "yes": 1}
_LIST = re.compile(r"\S\s*\|\s*\S|^\[.+,.+\]$|^[({]['\"].+,.+[)}]$")
_MEASUREMENT = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?) ?(?:%|°C?|[mcµk]?[mgl]|y|years)?")
_QUANTITY = re.compile(r"(bone)?age(years|months|days)?|weight|height|length|area|count|price|angle|yield|bmi")
#: More numbers than this are no scale of grades.
_MOST_GRADES = 12
_ONE_CLASS = "all"
#: As `name_key` gives them.
_USUAL_TITLES = {"label": ["label", "labels"], "mask": ["mask", "masks", "maskpath", "maskfile", "label"]}
_AS_THEY_ARE = "If each value is a class all the same, set dataset.labels_are_classes=true."


def looks_missing(cell: str) -> bool:
    return cell in _MISSING or bool(_DOUBTFUL.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Beyond doubt, in a column that holds no names."""
    return not cell or cell in _MISSING


def missing_marks(values: Collection[str], in_folders: Collection[str]) -> tuple[set[str], set[str]]:
    """Of a column's values, those that mean "missing", and those that may. A folder's name is a name."""
    marks = {value for value in values if looks_missing(value) and value not in in_folders}
    names = set(values) - marks
    sure = marks & _MISSING
    if "NA" in sure and any(re.fullmatch("[A-Z]{2}", name) for name in names):  # North America, beside EU
        sure.remove("NA")
    doubtful = marks - sure
    if len(set(map(name_key, names))) == 1 and len(doubtful) == 1 and "" not in doubtful:  # - and +, or -1 and 1
        return sure, set()
    return sure, doubtful


def read_splits(counts: Mapping[str, int], known: Mapping[str, str], where: str) -> dict[str, str]:
    """The split that each of a column's values stands for. `counts` are their rows."""
    keys = {value: name_key(value.removesuffix(".")) for value in counts}
    names, unknown = dict(known), set(keys.values()) - set(known)
    absent = {"train", "val", "test"} - {known.get(key) for key in keys.values()}
    zeros = sum(count for value, count in counts.items() if keys[value] == "0")
    if unknown == set(keys.values()) == {"0", "1", "2"} and 2 * zeros > sum(counts.values()):  # folds would be even
        log.info("%s: the splits 0, 1 and 2 are read as train, val and test. dataset.splits can change that.", where)
        names |= {"0": "train", "1": "val", "2": "test"}
    elif len(unknown) == 1 and unknown <= _SECOND_SPLITS and absent in ({"val"}, {"test"}):
        names[unknown.pop()] = absent.pop()
    elif unknown:
        words = sorted(value for value in counts if keys[value] in unknown)
        raise UserError(
            f"{where}: the split {listing(map(repr, words), 10)} may be train, val or test. Say which, with "
            f"dataset.splits.train, dataset.splits.val and dataset.splits.test, as in "
            f"{shlex.quote(f'dataset.splits.val={words[-1]}')}; each also takes a list. "
            "Or let dgbench choose the splits: dataset.columns.split=none."
        )
    return {value: names[key] for value, key in keys.items()}


def with_one_label_column(table: TextTable, titles: Sequence[str], candidates: Sequence[str]) -> TextTable:
    """With one column in place of a column of 0 and 1 for each class: `titles`, or else such `candidates`."""
    titles = titles or _class_columns(table, candidates)
    if not titles:
        return table
    dropped = {"label", *map(name_key, titles)}
    kept = table.cells.loc[:, [name_key(title) not in dropped for title in table.header]]
    return replace(table, cells=kept.assign(label=_one_hot_labels(table, titles)))


def _class_columns(table: TextTable, unused: Sequence[str]) -> list[str]:
    """For a table without a label column: the titles of its columns of 0 and 1, if those are one for each class."""
    titles = [title for title in unused if name_key(title) not in SPLIT_NAMES and table.header.count(title) == 1]
    values = {title: _filled(table.cells[title]) for title in titles}
    # A few odd cells do not unmake such a column. They are named when it is read.
    binary = [title for title, own in values.items() if sum(own[bit] for bit in _BITS) > 0.8 * own.total()]
    if len(binary) < 2:
        return []
    # Columns such as male and female may stand beside the true labels.
    if others := [
        title for title in titles if title not in binary and 1 < len(values[title]) <= values[title].total() / 2
    ]:
        raise UserError(
            f"{table.name} has no column label. If {listing(binary)} are one column for each class, set "
            f"{_as_list(binary)}. Or name the one column that holds the labels, as in "
            f"{shlex.quote(f'dataset.columns.label={others[0]}')}."
        )
    return binary


def with_cells_apart(
    table: TextTable, column: str, titles: Sequence[str], unused: Sequence[str]
) -> tuple[TextTable, "pd.DataFrame"]:
    """For a task whose labels are no classes: the table with one class for all images, and the labels' own columns."""
    usual = [title for name in _USUAL_TITLES.get(column, [column]) for title in table.header if name_key(title) == name]
    if not titles and not usual:
        several = f", or several, as in {_as_list(unused[:20])}" if column == "label" and len(unused) > 1 else ""
        example = shlex.quote(f"dataset.columns.{column}={unused[0] if unused else 'TITLE'}")
        raise table.error(table.header_line, f"there is no column {column}. Name yours, as in {example}{several}.")
    places = _places(table, titles or usual[:1], column)
    kept = [place for place, title in enumerate(table.header) if place not in places and name_key(title) != "label"]
    rest = table.cells.iloc[:, kept].assign(label=_ONE_CLASS)
    return replace(table, cells=rest), table.cells.iloc[:, places].map(plain)


def _places(table: TextTable, titles: Sequence[str], column: str) -> list[int]:
    keys, places = [name_key(title) for title in table.header], []
    for title in titles:
        found = [place for place, each in enumerate(table.header) if each == title]
        if len(found) > 1 or (not found and keys.count(name_key(title)) != 1):
            raise table.error(table.header_line, f"dataset.columns.{column} names {title!r}, but no one column has it.")
        places.append(found[0] if found else keys.index(name_key(title)))
    return list(dict.fromkeys(places))


def _one_hot_labels(table: TextTable, titles: Sequence[str]) -> list[str]:
    """For each row, the title of the column that holds its 1; nothing if none does."""
    columns = [table.cells.iloc[:, place] for place in _places(table, titles, "label")]
    ones = np.array([_bits(table, column) for column in columns]).T
    if len(several := np.flatnonzero(ones.sum(axis=1) > 1)):
        marked = [str(column.name) for column, one in zip(columns, ones[several[0]], strict=True) if one]
        raise table.error(
            table.cells.index[several[0]],
            f"the image has several labels, {listing(marked)}. To learn them all, add task=multilabel "
            f"{_as_list(titles)}. Or list only the columns that exclude each other there.",
        )
    names = np.array(["", *(str(column.name) for column in columns)], dtype=object)
    return list(names[np.where(ones.any(axis=1), ones.argmax(axis=1) + 1, 0)])


def check_classes(counts: Mapping[str, int], title: str, where: str, trains: bool) -> None:
    """Refuses labels that are no classes. `counts` are each label's rows, and `title` is their column's."""
    if _are_measurements(counts, title, trains):
        raise UserError(
            f"{where}: the labels are {len(counts):,} different numbers ({listing(counts, 3)}), and look like "
            "measurements. To learn those, add task=regression, or choose another column with "
            f"dataset.columns.label. {_AS_THEY_ARE}"
        )
    if combined := _several_labels(counts):
        raise UserError(
            f"{where}: {combined!r} looks like several labels in one cell. To learn them all, add task=multilabel, "
            f"or choose another column with dataset.columns.label. {_AS_THEY_ARE}"
        )


def _filled(column: "pd.Series") -> Counter[str]:
    """How often each `name_key` stands in a column."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(column).items():
        if (text := plain(cell)) and text not in _MISSING and text != column.name:
            counts[name_key(text)] += count
    return counts


def _bits(table: TextTable, column: "pd.Series") -> np.ndarray:
    cells = {cell: plain(cell) for cell in column.unique()}
    bits = {
        cell: 0 if text in _MISSING or text == column.name else _BITS.get(name_key(text), -1)
        for cell, text in cells.items()
    }
    if odd := [cell for cell, bit in bits.items() if bit < 0]:
        number = column.index[column == odd[0]][0]
        raise table.error(
            number,
            f"{column.name} is {odd[0]!r}, but a column for one class holds 0 or 1. "
            "Correct it, or name the labels' column in dataset.columns.label.",
        )
    return column.map(bits).to_numpy(bool)


def _as_list(titles: Sequence[str]) -> str:
    words = (title if re.fullmatch(r"[A-Za-z]\w*", title, re.ASCII) else f'"{title}"' for title in titles)
    return shlex.quote(f"dataset.columns.label=[{','.join(words)}]")


def _several_labels(labels: Collection[str]) -> str | None:
    """A label that joins others. `stage 1, early` and `hot dog` do not, unless their parts are labels too."""
    if listed := [label for label in labels if _LIST.search(label)]:
        return listed[0]
    alone = set(map(name_key, labels))
    for separator in (r"[,;\n]", r"[+&/]", r"\s"):
        parts = {label: [name_key(part) for part in re.split(separator, label) if part.strip()] for label in labels}
        joined = {label: own for label, own in parts.items() if len(set(own)) > 1}
        enough = any if "," in separator else all
        found = [label for label, own in joined.items() if enough(part in alone for part in own)]
        # Among hundreds of names, one `baseball bat` beside `baseball` and `bat` is chance.
        if found and (separator != r"\s" or 10 * len(found) >= len(labels)):
            return found[0]
        uses = Counter(part for own in parts.values() for part in own)
        if len(labels) > 2 * len(uses) and len({len(own) for own in parts.values()}) > 2:  # few words, freely combined
            return max(parts, key=lambda label: len(parts[label]))
    return None


def _are_measurements(counts: Mapping[str, int], title: str, trains: bool) -> bool:
    matches = [_MEASUREMENT.fullmatch(label) for label in counts]
    numbers = {float(match[1].replace(",", ".")) for match in matches if match}
    if 10 * sum(match is None for match in matches) > len(matches):  # a few may be such as ">90"
        return False
    images_each = sum(counts.values()) / len(counts)
    if not all(number.is_integer() for number in numbers):
        return len(numbers) > _MOST_GRADES or (trains and images_each < 2)
    if len(numbers) <= _MOST_GRADES:
        return False
    numbered_in_turn = min(numbers) in (0, 1) and max(numbers) <= len(numbers)
    return bool(_QUANTITY.fullmatch(name_key(title))) or (trains and images_each < (2 if numbered_in_turn else 4))
