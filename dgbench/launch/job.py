"""One training run and its test-time variants, in the form in which another process takes them over."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from dgbench.common.errors import UserError
from dgbench.common.files import write_atomically
from dgbench.common.settings import Settings
from dgbench.data.loaded import LoadedDataset
from dgbench.models.weights import Weights
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Record
from dgbench.training.execute import note_failure, stands
from dgbench.training.plan import Run


class _Variant(BaseModel):
    settings: Settings
    #: With it, a failure can be noted without reading the dataset.
    blank: Record
    #: Tells a record of this launch from an older one, without comparing the clocks of two machines.
    modified_at_launch: int | None


class Job(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    folder: RunFolder
    weights: Weights | None
    variants: list[_Variant]
    command_started: float
    working_dir: Path
    import_path: list[str]

    @classmethod
    def of(cls, runs: Sequence[Run], command_started: float) -> Self:
        first = runs[0]
        return cls(
            name=str(first),
            folder=RunFolder(first.folder.path.absolute()),
            weights=first.weights,
            variants=[
                _Variant(
                    settings=run.settings,
                    blank=run.new_record(),
                    modified_at_launch=_modified(run.folder.record(run.score_id)),
                )
                for run in runs
            ],
            command_started=command_started,
            working_dir=Path.cwd(),
            import_path=sys.path,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json())

    @property
    def picks_a_gpu(self) -> bool:
        return self.variants[0].settings.device in ("auto", "cuda")

    def runs(self) -> list[Run]:
        datasets: dict[str, LoadedDataset] = {}
        runs = []
        for variant in self.variants:
            settings, blank = variant.settings, variant.blank
            key = settings.dataset.model_dump_json()
            if key not in datasets:
                datasets[key] = LoadedDataset(settings.dataset, settings.data_root, settings.cache_dir)
            runs.append(Run(settings, datasets[key], blank.sources, blank.targets, self.weights))
            if (runs[-1].id, runs[-1].score_id) != (blank.run_id, blank.score_id):
                raise UserError("its data or code changed while it waited to start. Repeat the command")
        return runs

    def note_failure(self, cause: str, trace: str | None = None, *, only_begun: bool = False) -> bool:
        """Mark as failed what the job left without an end. False if there is nothing, or another process has it."""
        with self.folder.lock_if_free() as held:
            if not held:
                return False
            unended = [record for variant in self.variants if (record := self._unended(variant, only_begun))]
            for record in unended:
                note_failure(self.folder, record, cause, trace)
        return bool(unended)

    def _unended(self, variant: _Variant, only_begun: bool) -> Record | None:
        score_id = variant.blank.score_id
        record = self.folder.read_record(score_id)
        if record is not None and _modified(self.folder.record(score_id)) != variant.modified_at_launch:
            return record if record.status == "running" else None
        return None if only_begun or stands(record, variant.settings, self.command_started) else variant.blank


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.is_file() else None
