"""A DataFrame that `dgbench.api` has saved, so that a launcher's jobs and later commands can read it too."""

import csv
from pathlib import Path

import pandas as pd

from dgbench.common.errors import UserError
from dgbench.common.files import write_atomically
from dgbench.common.hashing import hash_value
from dgbench.data.names import Lookalikes
from dgbench.data.readers.manifest import OwnSplits, OwnTitles, TableOptions, Words, read_tables
from dgbench.data.readers.tables import NULL, TextTable, check_size
from dgbench.data.table import Request, SampleTable

_NAME = "The DataFrame"


def save(frame: pd.DataFrame, cache_dir: Path) -> Path:
    if frame.empty:
        raise UserError("The DataFrame is empty. It needs one row per image, with a path, a label and a domain.")
    check_size(_NAME, *frame.shape)
    # Unquoted, a carriage return in a cell would end its row.
    text = frame.to_csv(index=False, na_rep=NULL, quoting=csv.QUOTE_ALL)
    path = cache_dir.absolute() / "dataframes" / f"{hash_value(text)[:16]}.csv"
    write_atomically(path, text)
    return path


def read(
    request: Request,
    root: str,
    columns: OwnTitles | None = None,
    splits: OwnSplits | None = None,
    files: str | None = None,
    missing: Words | None = None,
    labels_are_classes: bool = False,
    lookalikes: Lookalikes | None = None,
) -> SampleTable:
    """Relative paths start at `root`."""
    if request.path is None or not request.path.is_file():
        raise UserError(f"The run's DataFrame, {request.path}, is gone. Pass it to api.train again.")
    table = TextTable(pd.read_csv(request.path, dtype=object, keep_default_na=False), _NAME)
    options = TableOptions(columns, splits, files, missing, labels_are_classes, lookalikes)
    return read_tables({Path(root): table}, Path(root), request, options)
