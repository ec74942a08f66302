"""Builds a run's model from its folder alone."""

import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from dgbench.common.errors import IF_OLDER, UserError, listing, suggest
from dgbench.common.places import default_cache_dir, default_runs_dir
from dgbench.common.plugins import require_trusted
from dgbench.common.process import random_state_kept
from dgbench.common.settings import MethodSettings
from dgbench.inference.model import TrainedModel
from dgbench.methods import Context
from dgbench.methods.combination import build_method
from dgbench.models.building import build_network
from dgbench.models.lora import merge_lora
from dgbench.models.weights import fetch_weights
from dgbench.runs.description import Description
from dgbench.runs.folder import RunFolder, find_run, require_whole_weights
from dgbench.runs.identity import has_own_code, own_versions
from dgbench.runs.record import DamagedFile, Record
from dgbench.runs.rules import FAIR_RULES
from dgbench.runs.tensors import load_weights
from dgbench.training.seeds import SETUP, reseed
from dgbench.training.stored import Trust, sample_outputs, trust_file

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
    description = _description(folder, rule)
    for part in description.method.members:
        if part.import_path not in trusted:
            require_trusted(part.import_path, "dgbench.methods", own_code)
    if description.backbone.import_path not in trusted:
        require_trusted(description.backbone.import_path, "dgbench.models", own_code)
    options = _recorded_options(description.method, named) | _named_in_full(description.method, test_time)
    model = _model(folder, rule, description, options)
    if has_own_code(description.method, description.backbone):
        was_scored = model.trust or not options
        _require_unchanged(model if was_scored else _model(folder, rule, description, {}))
    return model


def _model(folder: RunFolder, rule: str, description: Description, options: Mapping[str, Any]) -> TrainedModel:
    description = description.model_copy(update={"method": description.method.with_options(options)})
    backbone = description.backbone
    context = Context(
        classes=len(description.classes),
        domains=len(description.sources),
        epochs=description.epochs,
        steps=description.steps,
        class_names=tuple(description.classes),
        domain_names=tuple(description.sources),
        new_network=partial(
            build_network,
            backbone,
            _frozen_weights(description),
            description.dataset.size,
            lora_rank=description.lora_rank,
        ),
        mean=backbone.mean,
        std=backbone.std,
        **description.context,
    )
    with random_state_kept():
        if has_own_code(description.method, backbone):  # it may draw something that is not among its weights
            reseed(description.seed, SETUP)
        try:
            method = build_method(description.method, context, training=False)
        except ValueError as error:
            raise UserError(f"{description.method.name} cannot be built with {options}: {error}") from None
    require_whole_weights(folder, rule, description.file_hashes)
    load_weights(method, folder.weights(rule))
    if description.lora_rank:
        merge_lora(method)
    model = TrainedModel(method, description, folder)
    model.trust = _trust(trust_file(folder.weights(rule), model.test_time))
    return model.eval()


def _require_unchanged(model: TrainedModel) -> None:
    """Weights are only half of a model. An edit of its code is harmless if the outputs stay as they were."""
    description = model.description
    if model.trust and (then := model.trust.outputs) is not None:
        now = sample_outputs(model.method, model.image_size, model.embeds)
        largest = float(then[then > torch.finfo(then.dtype).min].abs().nan_to_num().max())
        is_same = now.shape == then.shape and torch.allclose(now, then, 0, _TOLERANCE * largest, equal_nan=True)
    else:
        is_same = own_versions(description.method, description.backbone).items() <= description.code.items()
    if not is_same:
        raise UserError(
            f"The method or backbone of the run {description.run_id} has changed since it was trained, or something "
            "that it uses has, so this would be another model. Restore that code, or train again. If this process "
            "imported the code before an edit, restart it."
        )


def _description(folder: RunFolder, rule: str) -> Description:
    if not folder.weights(rule).is_file():
        if folder.finished_records() or folder.description.is_file():
            raise UserError(
                f"The run's weights, {folder.weights(rule)}, are absent. "
                "Restore them, or train it again with rerun=true."
            )
        raise UserError(f"The run {folder.path.name} has not finished. `dgbench runs` shows its state.")
    try:
        return Description.load(folder.description)
    except DamagedFile as reason:
        raise UserError(
            f"{folder.description} is {reason}. To write it anew, delete the run's scores folder and repeat the "
            f"command that trained it, which then only scores it. {IF_OLDER}"
        ) from None


def _frozen_weights(description: Description) -> Path | None:
    """A probe stores its head alone."""
    backbone = description.backbone
    if backbone.head != "probe":
        return None
    try:
        weights = fetch_weights(backbone.name, backbone.weights, default_cache_dir())
    except UserError as reason:
        raise UserError(f"This run is a probe, and needs the weights that it started from. {reason}") from None
    if weights is None or weights.sha256 != description.initial_weights_hash:
        raise UserError(
            f"The weights {backbone.weights} are no longer those that this probe was trained on. "
            "Restore them, or train it again."
        )
    return weights.file


def _trust(file: Path) -> Trust | None:
    try:
        return Trust.load(file) if file.is_file() else None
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
