"""The end of a run: its targets are scored under each selection rule, and all that a user needs is stored."""

import io
import logging
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from dgbench.common.files import replacing, write_atomically
from dgbench.common.plugins import locate
from dgbench.common.settings import Settings
from dgbench.data.copies import SEEN_FILE, Seen
from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.runs import migration
from dgbench.runs.record import ILLUSTRATION, Epoch, Metrics, Record, Score, TrainingRecord, metric_text
from dgbench.runs.selection_rules import FAIR_RULES, SourceValidation
from dgbench.runs.tensors import load_weights
from dgbench.tasks import Answers
from dgbench.training.adapting import Options, adapted_answers, choose_options
from dgbench.training.assembly import Assembly
from dgbench.training.calibration import calibrate

log = logging.getLogger(__name__)


def record_scores(assembly: Assembly, training: TrainingRecord, record: Record) -> None:
    """Fill in the record's scores, and store the model and the predictions that they come from."""
    started = perf_counter()
    run, settings = assembly.run, assembly.run.settings
    if settings.adapt and settings.is_probe and not locate(settings.adapt.import_path).runs_on_features:
        assembly = Assembly(run, on_images=True)
    run.folder.require_whole(training.file_hashes)
    method = assembly.method(training=False)  # a new one, so that what is scored is what `load` gives
    answers: dict[str, Answers] = {}
    by_line: dict[int, tuple[Answers, Score]] = {}
    for rule in FAIR_RULES:
        number = training.selected[rule]
        if number not in by_line:
            load_weights(method, run.folder.weights(rule))
            by_line[number] = _answers_and_score(assembly, method, training, rule)
        answers[rule], record.scores[rule] = by_line[number]
        if rule == SourceValidation.name and run.targets:
            _save_illustration(assembly, method, answers[rule])
    assembly.scorer.task.facts = run.task.facts  # what validation gave does not hold for the oracle's weights
    if settings.dataset.protocol == "domainbed" and len(run.targets) == 1 and len(out := assembly.target_out):
        load_weights(method, run.folder.weights("last"))
        of_out = _answers(assembly, method, out, record.scores["last"].adapted_with)
        record.target_out_accuracy = run.task.metrics(of_out, out)[settings.task.shown[0]]
    if "oracle" in training.selected and not settings.adapt:  # training scored it, without adapting
        answers["oracle"] = migration.oracle_outputs(np.load(run.folder.oracle_outputs))
        line = training.history[training.selected["oracle"] - 1]
        record.scores["oracle"] = _score(assembly, line, answers["oracle"], _as_validated(line, settings))

    context = method.context
    run.stored_model(context.epochs, context.steps, context.class_weights, training.file_hashes).save(run.folder.model)
    Seen.of(run.data, assembly.sources.train, assembly.sources.val).save(run.folder.path / SEEN_FILE)
    if run.targets:
        _save_predictions(assembly, answers)
    timings = {"score_seconds": perf_counter() - started}
    if not settings.is_probe:  # whose features are cached
        timings["seconds_per_image"] = assembly.scorer.least_seconds_per_image
    record.provenance["timings"] = record.provenance["timings"] | timings
    _say_what_was_selected(record.scores["source_val"], training, settings)
    _warn_if_nothing_was_learnt(assembly, record)


def _answers_and_score(
    assembly: Assembly, method: Method, training: TrainingRecord, rule: str
) -> tuple[Answers, Score]:
    settings, scorer, val, options = assembly.run.settings, assembly.scorer, assembly.sources.val, None
    of_val = scorer.answers(method, val)
    calibrate(assembly, training, rule, of_val)
    scorer.task.facts = settings.task.facts | scorer.task.facts_of_validation(of_val, val)
    line = training.history[training.selected[rule] - 1]
    if settings.adapt:
        options, val_metrics = choose_options(scorer, method, val, settings.adapt)
    elif settings.train.val_by_domain or settings.train.val_augmented:  # then only those that training measured agree
        val_metrics = _as_validated(line, settings)
    else:
        val_metrics = scorer.task.metrics(of_val, val)
    answers = _answers(assembly, method, assembly.target, options) if assembly.run.targets else of_val[:0]
    return answers, _score(assembly, line, answers, val_metrics).model_copy(update={"adapted_with": options})


def _answers(assembly: Assembly, method: Method, images: ImageSet, adapter_options: Options | None) -> Answers:
    if adapt := assembly.run.settings.adapt:
        return adapted_answers(assembly.scorer, method, images, adapt, adapter_options or {})[0]
    return assembly.scorer.answers(method, images)


def _as_validated(line: Epoch, settings: Settings) -> Metrics:
    return {name: line[f"val_{name}"] for name in settings.validated_metrics}


def _score(assembly: Assembly, line: Epoch, answers: Answers, val_metrics: Metrics) -> Score:
    metrics, parts = assembly.scorer.held_out(answers, assembly.target) if assembly.run.targets else ({}, {})
    return Score(
        epoch=int(line["epoch"] or 0),
        step=int(line.get("step") or 0) or None,
        accuracy=metrics.get("accuracy"),
        val_accuracy=val_metrics.get("accuracy"),
        metrics=metrics,
        val_metrics=val_metrics,
        parts=parts,
    )


def _save_illustration(assembly: Assembly, method: Method, answers: Answers) -> None:
    run, ask = assembly.run, partial(assembly.scorer.passed, partial(assembly.run.task.output, method.eval()))
    if picture := run.task.illustration(answers, assembly.target, ask):
        with replacing(run.folder.record(run.score_id).with_name(ILLUSTRATION)) as file:
            picture.save(file, "JPEG", quality=88)


def _save_predictions(assembly: Assembly, answers: dict[str, Answers]) -> None:
    run, target = assembly.run, assembly.target
    arrays: dict[str, Any] = {
        "images": target.names(),
        "domain_names": [domain.name for domain in target.members],
        "domains": target.domains,
        "class_names": run.label_names("test"),
        **run.task.stored_labels(target),
    }
    for rule, own in answers.items():
        arrays |= {f"{rule}_{name}": each for name, each in run.task.stored_predictions(own, target).items()}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    write_atomically(run.folder.record(run.score_id).with_name("predictions.npz"), buffer.getvalue())


def _say_what_was_selected(chosen: Score, training: TrainingRecord, settings: Settings) -> None:
    metric, line = settings.eval.metric, training.history[training.selected["source_val"] - 1]
    scores = f"validation {metric_text(metric, chosen.val_metrics[metric], settings.task.errors)}"
    if chosen.metrics:
        scores += f", held out {metric_text(metric, chosen.metrics[metric], settings.task.errors)}"
    position = f"step {chosen.step}" if settings.train.eval_every else f"epoch {chosen.epoch}"
    if settings.train.solve:
        position = (
            "the class names"
            if settings.train.zero_shot
            else f"weight decay {training.diagnostics['weight_decay']:.2g}"
        )
    elif settings.train.final_weight_decay and "weight_decay" in line:  # a merged run has no one value
        position += f", with weight decay {line['weight_decay']:.2g}"
    if settings.adapt:
        options = [f"{name}={value}" for name, value in (chosen.adapted_with or {}).items()]
        position += f", adapted by {' '.join([settings.adapt.name, *options])}"
    swept = f" ({' '.join(settings.swept_words())})" if settings.swept else ""
    log.info("  selected %s%s: %s", position, swept, scores)


def _warn_if_nothing_was_learnt(assembly: Assembly, record: Record) -> None:
    task = assembly.run.settings.task
    metric, (trivial, how) = task.shown[0], assembly.run.task.trivial_score(assembly.sources.val)
    reached = record.scores["last"].val_metrics[metric]
    if reached is not None and (trivial - reached if metric in task.errors else reached - trivial) <= 1e-9:
        ended, bar = (f"{each:.4g}" if metric in task.errors else f"{each:.1f}%" for each in (reached, trivial))
        warning = (
            f"validation {metric} ended at {ended}, no better than {how} ({bar}). "
            "Train for longer, try another train.lr, or check the labels."
        )
        record.warnings.append(warning)
        log.warning("%s: %s", assembly.run, warning)
