"""Camelyon17-WILDS: patches of lymph node slides from five hospitals, listed in `metadata.csv`."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from dgbench.common.errors import UserError, caution
from dgbench.data.images import ImageFiles, Indices
from dgbench.data.readers.files import find_folder, missing, starting_points
from dgbench.data.readers.tables import Columns, read_csv
from dgbench.data.splits import validate_balanced
from dgbench.data.table import Domain, Request, SampleTable, make_domain

CLASSES = ("normal", "tumor")
CENTERS = tuple(f"center_{number}" for number in range(5))

_TREE = "{metadata.csv,patches/patient_<patient>_node_<node>/<patch>.png}"
_WILDS_TRAIN, _WILDS_VAL = ("center_0", "center_3", "center_4"), "center_1"
#: The columns that name a patch's file.
_PLACE = ("patient", "node", "x_coord", "y_coord")
_LARGEST = {**dict.fromkeys(_PLACE, 10**9), "tumor": 1, "center": len(CENTERS) - 1, "split": 1}
_GROUPED_DIGITS = re.compile(r"([1-9]\d{0,2}(?:[\s,.'’]\d{3})+)(?:[.,]0{1,2})?")
_PLAIN_DIGITS = re.compile(r"['+]?(\d{1,18})(?:[.,]0*)?")

Patches = dict[str, Indices]


def read(
    request: Request,
    folders: Sequence[str],
    split: Literal["patients", "wilds"] = "patients",
    encoding: str | None = None,
) -> SampleTable:
    """`split` is `patients` to leave any hospital out, or `wilds` for the one split that WILDS defines."""
    metadata = _locate(request, folders)
    patches = _read_metadata(metadata, [name for name in _LARGEST if name != "split" or split == "wilds"], encoding)
    wanted = request.wanted(CENTERS)
    domains = []
    for name in wanted:
        own = patches["center"] == CENTERS.index(name)
        if not own.any():
            raise UserError(f"{metadata} has no patches of {name}. Restore it, or name the others in dataset.domains.")
        domains.append(_hospital(name, metadata.parent, {key: column[own] for key, column in patches.items()}, split))
    if split == "patients":
        return SampleTable(tuple(domains))
    if not {_WILDS_VAL, "center_2"} < set(wanted):
        raise UserError(
            "dataset.split=wilds validates on center_1, tests on center_2 and trains on the others. "
            "Add them to dataset.domains, or leave it out."
        )
    return SampleTable(
        tuple(domains),
        notes=("WILDS's official split: center_1 only validates.",),
        sources=tuple(name for name in wanted if name in (*_WILDS_TRAIN, _WILDS_VAL)),
    )


def patch_file(patient: int, node: int, x: int, y: int) -> str:
    return f"patches/patient_{patient:03}_node_{node}/patch_patient_{patient:03}_node_{node}_x_{x}_y_{y}.png"


def _locate(request: Request, folders: Sequence[str]) -> Path:
    for start in starting_points(request, folders):
        if start.is_file() and request.path is not None:
            metadata = start
        elif root := find_folder([start], lambda folder: (folder / "metadata.csv").is_file()):
            metadata = root / "metadata.csv"
        else:
            continue
        if not metadata.with_name("patches").is_dir():
            raise UserError(
                f"{metadata} has no folder patches beside it. Unpack the whole archive. Expected:\n"
                f"  {folders[0]}/{_TREE}"
            )
        return metadata
    raise missing(request, f"{folders[0]}/{_TREE}")


def _hospital(name: str, root: Path, patches: Patches, split: str) -> Domain:
    """Every patch is kept under either split, so that both share one image cache."""
    if split == "patients":
        val = validate_balanced(patches["patient"], patches["tumor"])
        train = ~val
    else:
        val = np.full(len(patches["split"]), name == _WILDS_VAL)
        train = (patches["split"] == 0) & (name in _WILDS_TRAIN)
    files = list(map(patch_file, *(patches[column].tolist() for column in _PLACE)))
    class_names = [CLASSES[tumor] for tumor in patches["tumor"].tolist()]
    domain = make_domain(name, ImageFiles(root, files), class_names, np.flatnonzero(train), np.flatnonzero(val))
    return replace(domain, official_split=split == "wilds", patients=patches["patient"] + 1)


def _read_metadata(path: Path, names: Sequence[str], encoding: str | None) -> Patches:
    """Sorted by patch, so that the order of the rows changes nothing."""
    columns = Columns(required=names)
    table = read_csv(path, columns, encoding)
    numbers = array("q")
    for line, cells in table.rows(columns):
        numbers.append(line)
        try:
            numbers.extend(map(_number, names, cells))
        except ValueError as reason:
            raise table.error(line, f"{reason}. Correct it, or restore the file from the archive.") from None
    patches = dict(zip(("line", *names), np.asarray(numbers, np.int64).reshape(-1, len(names) + 1).T, strict=True))
    order = np.lexsort([patches[name] for name in reversed(_PLACE)])
    patches = {name: column[order] for name, column in patches.items()}

    same = {name: column[1:] == column[:-1] for name, column in patches.items()}
    repeated = np.logical_and.reduce([same[name] for name in _PLACE])
    for name in names:
        what, alike = ("patient", same["patient"]) if name == "center" else ("patch", repeated)
        conflicts = np.flatnonzero(alike & ~same[name])
        if len(conflicts):
            row = conflicts[0]
            raise table.error(
                patches["line"][row + 1],
                f"{name} is {patches[name][row + 1]}, but line {patches['line'][row]} gives the same {what} "
                f"{patches[name][row]}. Correct one, or restore the file from the archive.",
            )
    if repeated.any():
        caution(f"{path.name} repeats {repeated.sum()} of its rows. Each patch is used once, so remove the repeats.")
    return {name: column[np.append(True, ~repeated)] for name, column in patches.items()}


@lru_cache(maxsize=65536)
def _number(column: str, cell: str) -> int:
    """Spreadsheets turn `004` into `4`, and may add decimals or group a coordinate's digits."""
    grouped = _GROUPED_DIGITS.fullmatch(cell) if column.endswith("_coord") else None
    if match := grouped or _PLAIN_DIGITS.fullmatch(cell):
        number = int(re.sub(r"\D", "", match[1]))
        if number <= _LARGEST[column]:
            return number
    expected = "a whole number" if column in _PLACE else f"a whole number from 0 to {_LARGEST[column]}"
    raise ValueError(f"{column} is {cell[:40]!r}, but must be {expected}")
