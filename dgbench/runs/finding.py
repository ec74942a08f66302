"""From what a user calls a run, to its folder."""

import os
import re
from pathlib import Path

from dgbench.errors import UserError, listing
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import RECORD_NAME


def find_run(name: str, runs_dir: Path) -> tuple[RunFolder, Path | None]:
    """`name` is a run id or its beginning, a run's or a score's folder, or a result.json.

    Also returns the record's path, if `name` is that of a score.
    """
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if path.is_file() and path.name != RECORD_NAME:
        raise UserError(f"{path} is no {RECORD_NAME}. Name the run's folder, and choose its weights with rule=.")
    folder = path.resolve().parent if path.is_file() else path.resolve()
    if (folder / RECORD_NAME).is_file():
        if folder.parent.name != "scores":
            raise UserError(
                f"{path} lies outside its run's folder, which holds the weights. Name the original, or its id."
            )
        return RunFolder(folder.parents[1]), folder / RECORD_NAME
    if path.exists() and (RunFolder(folder).description.is_file() or any(folder.glob(f"scores/*/{RECORD_NAME}"))):
        return RunFolder(folder), None
    if re.fullmatch(r"[\w-]+", name) and not any(folder.glob("*.safetensors")):
        return RunFolder(_folder_of(name, runs_dir).resolve()), None
    if path.exists():
        raise UserError(f"{path} is no run's folder: it holds neither model.json nor scores. Name one run.")
    raise UserError(f"run={name}: there is no such file or folder, or it holds no {RECORD_NAME}.")


def _folder_of(start: str, runs_dir: Path) -> Path:
    """The one whose id, or whose name, begins so."""
    every = sorted(runs_dir.glob("[!.]*/*-*/"))
    folders = [folder for folder in every if folder.name.rpartition("-")[2].startswith(start)]
    if not folders:
        folders = [folder for folder in every if folder.name.startswith(start)]
    if len(folders) > 1:
        choices = listing(folders, 10, "\n  ")
        raise UserError(f"run={start} fits {len(folders)} runs. Give more of the id, or one's folder:\n  {choices}")
    if not folders:
        raise UserError(
            f"No run under {runs_dir} has an id that begins with {start}. "
            "Check it, set runs_dir, or name the run's folder."
        )
    return folders[0]
