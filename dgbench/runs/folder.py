"""Where a run's files lie."""

import re
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dgbench.errors import UserError
from dgbench.files import is_locked, locked, locked_if_free
from dgbench.runs.record import RECORD_NAME, DamagedFile, NewerFormat, Record, Stored, TrainingRecord

#: The folder of what scoring measures on the sources.
TRUST = "trust"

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
    def description(self) -> Path:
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

    @property
    def stop_mark(self) -> Path:
        """Left by a process that Slurm told to end, and that will be killed before it can write its record."""
        return self.path / ".stopped"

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

    def finished_records(self) -> list[Record]:
        return [record for record in self._records().values() if record.status == "done"]

    def has_only_records(self) -> bool:
        """Whether it was scored and its weights are gone, as with records that are shared."""
        tensors = (self.weights("source_val"), self.weights("last"), self.resume)
        return not any(path.is_file() for path in tensors) and bool(self.finished_records())

    def drop_model(self) -> None:
        for path in (self.weights("source_val"), self.weights("last"), self.description):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.path / TRUST, ignore_errors=True)

    def drop_scores_of_other_weights(self, weights_hash: str | None) -> None:
        """After training again, scores of the replaced weights would no longer describe this folder."""
        for path, record in self._records().items():
            if record.status in ("done", "diverged") and record.provenance.get("weights_hash") != weights_hash:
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
