"""Where a run's files lie, how to find them, and whether they are whole."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dgbench.common.errors import IF_OLDER, UserError, listing
from dgbench.common.files import is_locked, locked, locked_if_free
from dgbench.common.hashing import hash_file, hash_value
from dgbench.runs.record import (
    FINISHED,
    RECORD_NAME,
    DamagedFile,
    NewerFormat,
    Record,
    Stored,
    StoredModel,
    TrainingRecord,
)
from dgbench.runs.selection_rules import FAIR_RULES

#: The folder of what scoring measures on the sources.
CALIBRATION = "trust"

File = TypeVar("File", bound=Stored)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, runs_dir: Path, dataset: str, method: str, run_id: str) -> "RunFolder":
        return cls(runs_dir / _slug(dataset) / f"{_slug(method)}-{run_id}")

    @property
    def training(self) -> Path:
        return self.path / "training.json"

    @property
    def model(self) -> Path:
        return self.path / "model.json"

    @property
    def resume(self) -> Path:
        return self.path / "resume.safetensors"

    @property
    def oracle_outputs(self) -> Path:
        return self.path / "oracle.npy"

    @property
    def tracking(self) -> Path:
        return self.path / "wandb.json"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def progress(self) -> Path:
        return self.path / "progress.json"

    def weights(self, rule: str) -> Path:
        return self.path / f"{rule}.safetensors"

    def record(self, score_id: str) -> Path:
        return self.path / "scores" / score_id / RECORD_NAME

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path / ".lock", f"the run {self.path.name}")

    def lock_if_free(self) -> AbstractContextManager[bool]:
        return locked_if_free(self.path / ".lock")

    def in_use(self) -> bool:
        return is_locked(self.path / ".lock")

    def read_training(self) -> TrainingRecord | None:
        return read_if_whole(TrainingRecord, self.training)

    def read_record(self, score_id: str) -> Record | None:
        return read_if_whole(Record, self.record(score_id))

    def read_model(self) -> StoredModel:
        try:
            return StoredModel.load(self.model)
        except DamagedFile as reason:
            raise UserError(
                f"{self.model} is {reason}. To write it anew, delete the run's scores folder and repeat the "
                f"command that trained it, which then only scores it. {IF_OLDER}"
            ) from None

    def note_hashes(self, training: TrainingRecord) -> None:
        weights = [self.weights(rule) for rule in FAIR_RULES]
        files = [*weights, self.oracle_outputs] if "oracle" in training.selected else weights
        training.file_hashes = {file.name: hash_file(file) for file in files}
        training.weights_hash = hash_value([training.file_hashes[file.name] for file in weights])[:16]

    def require_whole(self, file_hashes: Mapping[str, str], only: Path | None = None) -> None:
        """Tells a file that has changed since its training, as after a crash of the disk or half a copy."""
        for name, expected in file_hashes.items():
            file = self.path / name
            if only in (None, file) and not (file.is_file() and hash_file(file) == expected):
                raise UserError(
                    f"{file} is absent or damaged: it is not the file that this run stored. "
                    "Restore it from a copy, or train the run again with rerun=true."
                )

    def finished_records(self) -> list[Record]:
        return [record for record in self._records().values() if record.status == "done"]

    def has_only_records(self) -> bool:
        """Whether it was scored and its weights are gone, as with records that are shared."""
        tensors = (self.weights("source_val"), self.weights("last"), self.resume)
        return not any(path.is_file() for path in tensors) and bool(self.finished_records())

    def drop_model(self) -> None:
        for path in (self.weights("source_val"), self.weights("last"), self.model):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.path / CALIBRATION, ignore_errors=True)

    def drop_scores_of_other_weights(self, weights_hash: str | None) -> None:
        """After training again, scores of the replaced weights would no longer describe this folder."""
        for path, record in self._records().items():
            if record.status in FINISHED and record.provenance.get("weights_hash") != weights_hash:
                shutil.rmtree(path.parent)

    def _records(self) -> dict[Path, Record]:
        paths = sorted(self.path.glob(f"scores/*/{RECORD_NAME}"))
        return {path: record for path in paths if (record := read_if_whole(Record, path)) is not None}


def read_if_whole(kind: type[File], path: Path) -> File | None:
    """None if the file is absent or damaged: either way, it has to be made again."""
    try:
        return kind.load(path)
    except NewerFormat as reason:
        raise UserError(f"{path} is {reason}. Upgrade, or set runs_dir to another folder.") from None
    except DamagedFile:
        return None


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:60]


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
    if path.exists() and (RunFolder(folder).model.is_file() or any(folder.glob(f"scores/*/{RECORD_NAME}"))):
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
