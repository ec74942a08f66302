"""Scores a finished training on its targets, under each selection rule."""

import io
import logging
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dgbench.common.files import write_atomically
from dgbench.common.plugins import locate
from dgbench.common.settings import Settings
from dgbench.data.copies import SEEN_FILE, Seen
from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.runs.folder import require_whole
from dgbench.runs.record import POOLED, Epoch, Metrics, Part, Record, Score, TrainingRecord, metric_text
from dgbench.runs.rules import FAIR_RULES
from dgbench.runs.tensors import load_weights
from dgbench.tasks.task import Answers, Task
from dgbench.training.adapting import Options, adapted_answers, choose_options
from dgbench.training.assembly import Assembly
from dgbench.training.keeping import keep_trust
from dgbench.training.plan import Run

log = logging.getLogger(__name__)

_REST_OF_THE_CONTEXT = ("class_weights", "label_smoothing", "triplet", "lr", "weight_decay")


def score(assembly: Assembly, training: TrainingRecord, record: Record) -> None:
    """Fill in the record's scores, and store the predictions that they come from."""
    started = perf_counter()
    run, adapt = assembly.run, assembly.run.settings.adapt
    if adapt and run.settings.is_probe and not locate(adapt.import_path).runs_on_features:
        assembly = Assembly(run, on_images=True)
    task, target = assembly.task, assembly.target if run.targets else None
    require_whole(run.folder, training)
    method = assembly.method(training=False)
    outputs: dict[str, Answers] = {}
    by_line: dict[int, tuple[Answers, Score]] = {}
    for rule in FAIR_RULES:
        number = training.selected[rule]
        if number not in by_line:
            load_weights(method, run.folder.weights(rule))
            by_line[number] = _answers_and_score(assembly, method, training.history[number - 1])
            keep_trust(assembly, method, rule)
        outputs[rule], record.scores[rule] = by_line[number]
    if run.settings.dataset.protocol == "domainbed" and len(run.targets) == 1 and len(out := assembly.target_out):
        load_weights(method, run.folder.weights("last"))
        answers = _answers(assembly, method, out, record.scores["last"].adapted_with)
        record.target_out_accuracy = task.metrics(answers, out, ["accuracy"])["accuracy"]
    if "oracle" in training.selected and not adapt:  # training scored it, without adapting
        outputs["oracle"] = _oracle_answers(run)
        line = training.history[training.selected["oracle"] - 1]
        val_metrics: Metrics = {name: line[f"val_{name}"] for name in ("accuracy", run.settings.eval.metric)}
        record.scores["oracle"] = _score(task, line, outputs["oracle"], target, val_metrics)

    description = run.description(method.context.epochs, method.context.steps, training.file_hashes)
    description.context = {name: getattr(method.context, name) for name in _REST_OF_THE_CONTEXT}
    description.save(run.folder.description)
    Seen.of(run.data, assembly.sources.train, assembly.sources.val).save(run.folder.path / SEEN_FILE)
    if target:
        path = run.folder.record(run.score_id).with_name("predictions.npz")
        _save_predictions(path, target, run.class_names("test"), task.predictions(outputs, target))
    record.provenance["timings"] = {**record.provenance["timings"], "score_seconds": perf_counter() - started}
    _say_what_was_selected(
        record.scores["source_val"], training.history[training.selected["source_val"] - 1], run.settings
    )
    _warn_if_nothing_was_learnt(assembly, record)


def _answers_and_score(assembly: Assembly, method: Method, line: Epoch) -> tuple[Answers, Score]:
    settings, task, val, options = assembly.run.settings, assembly.task, assembly.sources.val, None
    if settings.adapt:
        options, val_metrics = choose_options(task, method, val, settings.adapt, settings)
    else:
        val_metrics = _val_metrics(assembly, method, line)
    target = assembly.target if assembly.run.targets else None
    answers = _answers(assembly, method, target, options) if target else np.empty(0, np.float32)
    return answers, _score(task, line, answers, target, val_metrics).model_copy(update={"adapted_with": options})


def _answers(assembly: Assembly, method: Method, images: ImageSet, adapter_options: Options | None) -> Answers:
    settings = assembly.run.settings
    if settings.adapt is None:
        return assembly.task.predict(method, images)
    return adapted_answers(assembly.task, method, images, settings.adapt, adapter_options or {}, settings.seed)


def _oracle_answers(run: Run) -> Answers:
    """Older trainings stored probabilities, whose logarithms serve as logits."""
    stored: Answers = np.load(run.folder.oracle_outputs)
    if not run.is_retrieval and stored.min() >= 0 and np.allclose(stored.sum(1), 1, atol=1e-4):
        return np.log(stored.clip(min=np.finfo(np.float32).smallest_subnormal))
    return stored


def _val_metrics(assembly: Assembly, method: Method, line: Epoch) -> Metrics:
    task, val, settings = assembly.task, assembly.sources.val, assembly.run.settings
    if settings.train.val_by_domain or settings.train.val_augmented:  # then only those that training measured agree
        return {name: line[f"val_{name}"] for name in ("accuracy", settings.eval.metric)}
    return task.metrics(task.predict(method, val), val)


def _say_what_was_selected(chosen: Score, line: Epoch, settings: Settings) -> None:
    metric = settings.eval.metric
    scores = f"validation {metric_text(metric, chosen.val_metrics[metric])}"
    if chosen.metrics:
        scores += f", held out {metric_text(metric, chosen.metrics[metric])}"
    position = f"step {chosen.step}" if settings.train.eval_every else f"epoch {chosen.epoch}"
    if settings.train.final_weight_decay and "weight_decay" in line:  # a merged run has no one value
        position += f", with weight decay {line['weight_decay']:.2g}"
    if settings.adapt:
        options = [f"{name}={value}" for name, value in (chosen.adapted_with or {}).items()]
        position += f", adapted by {' '.join([settings.adapt.name, *options])}"
    swept = f" ({' '.join(settings.swept)})" if settings.swept else ""
    log.info("  selected %s%s: %s", position, swept, scores)


def target_metrics(task: Task, answers: Answers, target: ImageSet) -> tuple[Metrics, dict[str, Part]]:
    """Of the whole and of its parts. Several targets are pooled and scored per image, as in both papers."""
    parts = {}
    for name, own in [*target.parts(), *((f"{POOLED}/{part}", own) for part, own in target.pooled_parts())]:
        metrics = task.metrics(answers[own], target.take(own))
        parts[name] = Part(count=len(own), accuracy=metrics["accuracy"] or 0.0, metrics=metrics)
    if len(target.members) == 1:
        return parts[target.members[0].name].metrics, parts
    counted = target.counted()
    return task.metrics(answers[counted], target.take(counted)), parts


def _score(task: Task, line: Epoch, answers: Answers, target: ImageSet | None, val_metrics: Metrics) -> Score:
    metrics, parts = target_metrics(task, answers, target) if target else ({}, {})
    return Score(
        epoch=int(line["epoch"] or 0),
        step=int(line.get("step") or 0) or None,
        accuracy=metrics.get("accuracy"),
        val_accuracy=val_metrics["accuracy"] or 0.0,
        metrics=metrics,
        val_metrics=val_metrics,
        parts=parts,
    )


def _save_predictions(path: Path, target: ImageSet, classes: list[str], predictions: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {
        "images": target.names(),
        "domain_names": [domain.name for domain in target.members],
        "domains": target.domains,
        "class_names": classes,
        "labels": target.labels,
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays, **predictions)
    write_atomically(path, buffer.getvalue())


def _warn_if_nothing_was_learnt(assembly: Assembly, record: Record) -> None:
    trivial, how = assembly.task.trivial_accuracy(assembly.sources.val)
    if (reached := record.scores["last"].val_accuracy) <= trivial + 1e-9:
        warning = (
            f"validation accuracy ended at {reached:.1f}%, no better than {how} ({trivial:.1f}%). "
            "Train for longer, try another train.lr, or check the labels."
        )
        record.warnings.append(warning)
        log.warning("%s: %s", assembly.run, warning)
