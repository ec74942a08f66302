"""Builds a run's model from its folder alone."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import torch

from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.places import default_cache_dir, default_runs_dir
from dgbench.common.plugins import require_trusted
from dgbench.common.process import random_state_kept
from dgbench.common.settings import MethodSettings
from dgbench.inference.model import TrainedModel
from dgbench.models.lora import merge_lora
from dgbench.models.weights import fetch_weights
from dgbench.runs.folder import RunFolder, find_run
from dgbench.runs.identity import own_versions
from dgbench.runs.record import DamagedFile, Record, StoredModel
from dgbench.runs.selection_rules import FAIR_RULES
from dgbench.runs.tensors import load_weights
from dgbench.training.building import Blueprint
from dgbench.training.calibration import Calibration, calibration_file, sample_outputs
from dgbench.training.seeds import SETUP, reseed

PathLike = str | os.PathLike[str]

#: Of the largest output. Another processor's rounding gives about a thousandth of this.
_TOLERANCE = 1e-3


def load(
    run: PathLike,
    *,
    rule: Literal["source_val", "last"] = "source_val",
    runs_dir: PathLike | None = None,
    own_code: PathLike | None = None,
    calibrate: bool = True,
    **test_time: Any,
) -> TrainedModel:
    """Return a finished run's model, on the CPU and in evaluation mode. It needs no dataset or config.

    Only a probe needs anything beyond its folder: the pretrained weights of its backbone.

    Args:
        run: a run id or its beginning, a run's folder, or one of its result.json files.
        rule: whose weights to take.
        runs_dir: where ids are looked up; by default DGBENCH_RUNS, else ./runs.
        own_code: the folder of your own method or backbone, if the run has one. No other code is ever imported.
        calibrate: whether to divide the logits by the temperature that source validation gave, as `predict` does.
        test_time: such as ConstStyle's `alpha`. By default, that of the run's record; or if it has records with
            several values, the one at which its epoch was selected.
    """
    model = load_model(os.fspath(run), rule, Path(runs_dir or default_runs_dir()), own_code, test_time)
    return model.calibrated() if calibrate else model


def load_model(
    run: str,
    rule: str,
    runs_dir: Path,
    own_code: PathLike | None,
    test_time: Mapping[str, Any],
    trusted: Collection[str] = (),
) -> TrainedModel:
    """`trusted` are import paths that the caller itself has named."""
    if rule not in FAIR_RULES:
        raise UserError(f"A run keeps no weights for the rule {rule}. Choose {' or '.join(FAIR_RULES)}.")
    folder, named = find_run(run, runs_dir.expanduser())
    stored = _stored_model(folder, rule)
    settings = stored.settings
    for import_path in sorted(settings.own_code() - set(trusted)):
        require_trusted(import_path, own_code)
    options = _recorded_options(settings.method, named) | _named_in_full(settings.method, test_time)
    model = _model(folder, rule, stored, options)
    if settings.own_code():
        was_scored = model.calibration or not options
        _require_unchanged(model if was_scored else _model(folder, rule, stored, {}))
    return model


def _model(folder: RunFolder, rule: str, stored: StoredModel, options: Mapping[str, Any]) -> TrainedModel:
    settings = stored.settings.model_copy(update={"method": stored.settings.method.with_options(options)})
    blueprint = Blueprint(settings, stored.classes, list(stored.sources), _frozen_weights(stored), stored.class_weights)
    with random_state_kept():
        if settings.own_code():  # it may draw something that is not among its weights
            reseed(settings.seed, SETUP)
        try:
            method = blueprint.method(stored.epochs, stored.steps, training=False)
        except ValueError as error:
            raise UserError(f"{settings.method.name} cannot be built with {options}: {error}") from None
    folder.require_whole(stored.file_hashes, only=folder.weights(rule))
    load_weights(method, folder.weights(rule))
    if settings.train.lora_rank:
        merge_lora(method)
    model = TrainedModel(method, stored.model_copy(update={"settings": settings}), folder)
    model.calibration = _calibration(calibration_file(folder.weights(rule), model.test_time))
    model.task.facts = model.task.facts | (model.calibration.facts if model.calibration else {})
    return model.eval()


def _require_unchanged(model: TrainedModel) -> None:
    """Weights are only half of a model. An edit of its code is harmless if the outputs stay as they were."""
    if model.calibration and (then := model.calibration.outputs) is not None:
        now = sample_outputs(model.method, model.image_size)
        largest = float(then[then > torch.finfo(then.dtype).min].abs().nan_to_num().max())
        is_same = now.shape == then.shape and torch.allclose(now, then, 0, _TOLERANCE * largest, equal_nan=True)
    else:
        is_same = own_versions(model.settings).items() <= model.stored.code.items()
    if not is_same:
        raise UserError(
            f"The method or backbone of the run {model.stored.run_id} has changed since it was trained, or something "
            "that it uses has, so this would be another model. Restore that code, or train again. If this process "
            "imported the code before an edit, restart it."
        )


def _stored_model(folder: RunFolder, rule: str) -> StoredModel:
    if folder.weights(rule).is_file():
        return folder.read_model()
    if folder.finished_records() or folder.model.is_file():
        raise UserError(
            f"The run's weights, {folder.weights(rule)}, are absent. Restore them, or train it again with rerun=true."
        )
    raise UserError(f"The run {folder.path.name} has not finished. `dgbench runs` shows its state.")


def _frozen_weights(stored: StoredModel) -> Path | None:
    """A probe stores its head alone."""
    backbone = stored.settings.backbone
    if not stored.settings.is_probe or stored.has_backbone:
        return None
    try:
        weights = fetch_weights(backbone.name, backbone.weights, default_cache_dir())
    except UserError as reason:
        raise UserError(f"This run is a probe, and needs the weights that it started from. {reason}") from None
    if weights is None or weights.sha256 != stored.initial_weights_hash:
        raise UserError(
            f"The weights {backbone.weights} are no longer those that this probe was trained on. "
            "Restore them, or train it again."
        )
    return weights.file


def _calibration(file: Path) -> Calibration | None:
    try:
        return Calibration.load(file) if file.is_file() else None
    except DamagedFile as reason:
        raise UserError(f"{reason}. Restore it; or delete it, and go without calibration.") from None


def _recorded_options(method: MethodSettings, record: Path | None) -> dict[str, Any]:
    try:
        return {name: Record.load(record).config["method"][name] for name in method.test_time} if record else {}
    except DamagedFile as reason:
        raise UserError(f"{record} is {reason}. Name the run's folder instead.") from None


def _named_in_full(method: MethodSettings, given: Mapping[str, Any]) -> dict[str, Any]:
    """In a combination, `alpha` stands for `conststyle.alpha`."""
    options = {}
    for name, value in given.items():
        fitting = [each for each in method.test_time if name in (each, each.partition(".")[2])]
        if len(fitting) != 1:
            hint = suggest(name, method.test_time) if method.test_time else "It has none."
            problem = f"fits {listing(fitting)}" if fitting else f"is no test-time option of {method.name}"
            raise UserError(f"{name} {problem}. {hint}")
        options[fitting[0]] = value
    return options
