"""A DataFrame that `dgbench.api` has saved, so that a launcher's jobs and later commands can read it too."""

from pathlib import Path

import pandas as pd

from dgbench.data.readers.manifest import OwnTitles, read_frame
from dgbench.data.table import Request, SampleTable
from dgbench.errors import UserError
from dgbench.files import write_atomically
from dgbench.hashing import hash_value


def save(frame: pd.DataFrame, cache_dir: Path) -> Path:
    if frame.empty:
        raise UserError("The DataFrame is empty. It needs one row per image, with a path, a label and a domain.")
    text = frame.to_csv(index=False)
    path = cache_dir.absolute() / "dataframes" / f"{hash_value(text)[:16]}.csv"
    write_atomically(path, text)
    return path


def read(request: Request, root: str, columns: OwnTitles | None = None) -> SampleTable:
    """Relative paths start at `root`."""
    if request.path is None or not request.path.is_file():
        raise UserError(f"The run's DataFrame, {request.path}, is gone. Pass it to api.train again.")
    return read_frame(pd.read_csv(request.path, dtype=str, keep_default_na=False), Path(root), request, columns)
