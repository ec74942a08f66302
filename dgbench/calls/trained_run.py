"""What `api.train` returns."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dgbench.calls.guest import as_guest, imported_afresh, own_targets
from dgbench.common.errors import RunFailed, UserError
from dgbench.launch.ending import stored_record
from dgbench.runs.folder import RunFolder
from dgbench.training.plan import Run

if TYPE_CHECKING:
    import pandas as pd

    from dgbench.inference.model import TrainedModel


class TrainedRun:
    """One training, scored on one set of held-out domains.

    Attributes:
        id: the same as the command gives this run.
        sources, targets: the domains that trained, and those that were held out.
        status: "done", "diverged", "stopped" or "failed".
        accuracy, val_accuracy: in percent, on the targets and on source validation, at the epoch that source
            validation selects. None without a score.
        path: its result.json.
    """

    def __init__(self, run: Run, config_dirs: Sequence[Path]) -> None:
        self.settings, self.stored = run.settings, stored_record(run)
        self.id, self.sources, self.targets = run.id, run.sources, run.targets
        self.status: str = "stopped" if (self.stored.error or "").startswith("stopped by ") else self.stored.status
        score = self.stored.scores.get("source_val")
        self.accuracy = score.accuracy if score else None
        self.val_accuracy = score.val_accuracy if score else None
        self.path = run.folder.record(run.score_id).absolute()
        self._title = str(run)
        self._config_dirs = [folder.absolute() for folder in config_dirs]

    def __repr__(self) -> str:
        score = "" if self.accuracy is None else f", {self.accuracy:.1f}%"
        return f"<run {self.id}: {self._title}: {self.status}{score}>"

    @property
    def record(self) -> dict[str, Any]:
        """What result.json holds."""
        return self.stored.model_dump(mode="json")

    @property
    def history(self) -> "pd.DataFrame":
        """One row for each validation."""
        import pandas as pd

        return pd.DataFrame(self.stored.history)

    def load(
        self, rule: Literal["source_val", "last"] = "source_val", *, calibrate: bool = True, **test_time: Any
    ) -> "TrainedModel":
        """As `dgbench.load`. The run's own code is trusted, since this program named it."""
        if self.val_accuracy is None:
            raise UserError(f"{self._title} has no model. It {self.status}: {self.stored.error}")
        from dgbench.inference.loading import load_model

        training = RunFolder(self.path.parents[2]).read_training()
        if training is not None and training.weights_hash != self.stored.provenance["weights_hash"]:
            raise UserError(f"The weights of {self._title} were replaced since. Call api.train again.")
        with as_guest(self._config_dirs), ExitStack() as modules:
            own = own_targets(self.settings)
            for target in sorted(own):
                modules.enter_context(imported_afresh(target))
            model = load_model(str(self.path), rule, self.settings.runs_dir, None, test_time, own)
        return model.calibrated() if calibrate else model


def raise_if_failed(runs: Sequence[TrainedRun]) -> None:
    """To diverge or to be stopped is an outcome; a crash is an error."""
    failed = [run for run in runs if run.status in ("failed", "running")]
    if failed:
        first = failed[0]
        error = RunFailed(
            f"{len(failed)} of {len(runs)} runs failed. The first, {first.id}: {first.stored.error}", runs
        )
        trace = first.path.with_name("traceback.txt")
        if trace.is_file():
            error.add_note(trace.read_text())
        raise error
