"""From a search to the folder that a user takes away: the model, its ONNX file, fit.json and the card."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import numpy as np

from dgbench.common.console import duration
from dgbench.common.hashing import hash_file, hash_value
from dgbench.config.composer import Composer
from dgbench.config.keys import Keys
from dgbench.data.copies import SEEN_FILE
from dgbench.data.names import class_numbers
from dgbench.fitting.card import write_card
from dgbench.fitting.promise import labelling_curve, promise
from dgbench.fitting.request import RECORD, FitOptions, FitRecord, Scored, source_of
from dgbench.fitting.search import Search, Trial
from dgbench.inference.exporting import write_onnx
from dgbench.inference.loading import load_model
from dgbench.runs.folder import CALIBRATION, RunFolder, read_if_whole
from dgbench.runs.tensors import save_tensors, snapshot
from dgbench.tasks.estimates import HeldOut
from dgbench.training.calibration import Calibration, calibration_file

log = logging.getLogger(__name__)

_RULE = "source_val"


def fit_and_ship(composer: Composer, keys: Keys, options: FitOptions, started: float) -> FitRecord:
    """`keys` are those of `train`. Ctrl-C ships the best so far, and is then raised."""
    output = options.output.expanduser()
    earlier = read_if_whole(FitRecord, output / RECORD)
    search = Search(composer, keys, options.minutes, options.unrestricted, started)
    if (
        earlier
        and earlier.is_complete
        and earlier.asked == _asked(search, options, keys)
        and _holds_what_it_would_train(output, earlier, search)
    ):
        log.info("%s is already fitted to these images. For another try, give more minutes or another output.", output)
        return earlier

    def finish(is_complete: bool) -> FitRecord:
        if earlier and not is_complete and earlier.source == source_of(keys) and _may_be_better(earlier, search):
            log.info("This search was cut short, so %s keeps its %s.", output, earlier.chosen)
            return earlier
        return _ship(search, options, keys, started, is_complete)

    try:
        search.run()
        return finish(is_complete=not search.is_cut_short)
    except KeyboardInterrupt:
        if search.best is not None:
            log.info("Stopping. The best so far is kept first, unless you press Ctrl-C again.")
            finish(is_complete=False)
        raise


def _asked(search: Search, options: FitOptions, keys: Keys) -> dict[str, str]:
    return options.asked(keys) | {"candidates": hash_value(search.catalogue.model_dump()["candidates"])[:16]}


def _may_be_better(earlier: FitRecord, search: Search) -> bool:
    """Than this search's best, on the same images. It is not if it lost here, or has won again with as many of them."""
    best = search.best
    assert best is not None
    assert best.final is not None
    if earlier.images != search.images or any(
        each.name == earlier.chosen and search.is_barred(each) for each in search.catalogue.candidates
    ):
        return False
    if earlier.chosen == best.candidate.name:
        return earlier.trained_share > best.final.settings.dataset.share
    return all(each.candidate.name != earlier.chosen for each in search.trials)


def _holds_what_it_would_train(output: Path, earlier: FitRecord, search: Search) -> bool:
    chosen = [each for each in search.catalogue.candidates if each.name == earlier.chosen]
    if (
        not chosen
        or earlier.images != search.images
        or not all((output / name).is_file() for name in ("model.onnx", "model.json", "card.html"))
    ):
        return False
    return search.final_run(chosen[0], earlier.trained_share).id == earlier.run_id


def _ship(search: Search, options: FitOptions, keys: Keys, started: float, is_complete: bool) -> FitRecord:
    best, settings, output = search.best, search.settings, options.output.expanduser()
    assert best is not None
    assert best.final is not None
    log.info("Writing %s to %s.", best.candidate.name, output)
    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=output) as name:
        draft = RunFolder(Path(name))
        calibration = _write_model(best, draft)
        trials = search.trials if best in search.trials else [*search.trials, best]
        probe = max(
            (each for each in reversed(trials) if each.learns_from_features),
            key=lambda each: search.merit(each.score),
            default=None,
        )
        has_curve = probe and search.task.names_one_class and not settings.dataset.folds
        record = FitRecord(
            metric=settings.eval.metric,
            in_percent=not settings.lower_is_better,
            **promise(trials, search.merit, in_percent=not settings.lower_is_better)._asdict(),
            chosen=best.candidate.name,
            candidates=[
                Scored(name=each.candidate.name, score=each.score, seconds=each.seconds, domains=each.scores)
                for each in trials
            ],
            missed=search.missed,
            covers_new_domains=not settings.dataset.folds,
            estimate_error=calibration.estimator.error if calibration.estimator else None,
            labelling_curve=labelling_curve(probe.runs, [each.diagnostics["weight_decay"] for each in probe.records])
            if probe and has_curve
            else {},
            curve_of=probe.candidate.name if probe and has_curve else None,
            images=search.images,
            compared_share=search.share,
            trained_share=best.final.settings.dataset.share,
            run_id=best.final.id,
            source=source_of(keys),
            asked=_asked(search, options, keys),
            is_complete=is_complete,
        )
        write_card(record, search, draft.path / "card.html")
        record.seconds = monotonic() - started
        record.save(draft.path / RECORD)
        # An earlier fit's files make way, and nothing else in the folder is touched.
        shutil.rmtree(output / CALIBRATION, ignore_errors=True)
        for file in sorted(draft.path.iterdir(), key=lambda file: file.name == RECORD):
            file.replace(output / file.name)
    log.info("Done in %s.", duration(record.seconds))
    return record


def _write_model(best: Trial, folder: RunFolder) -> Calibration:
    """As a run's folder holds it, but with a probe's backbone, so that it needs nothing else."""
    assert best.final is not None
    run = best.final
    model = load_model(str(run.folder.path.absolute()), _RULE, run.settings.runs_dir, None, {}, run.settings.own_code())
    calibration = model.calibration or Calibration(1.0)
    # A solved head has been calibrated on held-out sources already.
    if run.task.names_one_class and not run.settings.train.solve and (held_out := _held_out(best.largest, run.classes)):
        calibration = replace(
            Calibration.of_held_out(held_out, not run.settings.dataset.folds), outputs=calibration.outputs
        )
    model.calibration, weights = calibration, folder.weights(_RULE)
    if run.settings.is_probe:
        save_tensors(weights, snapshot(model.method))
    else:
        shutil.copyfile(run.folder.weights(_RULE), weights)
    changes = {"has_backbone": run.settings.is_probe, "file_hashes": {weights.name: hash_file(weights)}}
    model.stored.model_copy(update=changes).save(folder.model)
    calibration.save(calibration_file(weights, model.test_time))
    shutil.copyfile(run.folder.path / SEEN_FILE, folder.path / SEEN_FILE)
    write_onnx(model.calibrated(), _RULE, folder.path / "model.onnx")
    return calibration


def _held_out(trial: Trial, classes: list[str]) -> list[HeldOut]:
    """Each domain's stored answers, in the columns of these classes, on the classes that its run knew."""
    held_out = []
    for run in trial.runs:
        with np.load(run.folder.record(run.score_id).with_name("predictions.npz")) as stored:
            if f"{_RULE}_probabilities" not in stored:  # as for very many classes
                return []
            probabilities, labels, domains = (stored[name] for name in (f"{_RULE}_probabilities", "labels", "domains"))
        columns, tiny = np.array(class_numbers(run.classes, classes)), np.finfo(np.float32).tiny
        logits = np.full((len(labels), len(classes)), np.log(tiny), np.float32)
        logits[:, columns] = np.log(probabilities.clip(min=tiny))
        for own in ((domains == place) & (labels < len(columns)) for place in np.unique(domains)):
            held_out += [(logits[own], columns[labels[own]])] if own.any() else []
    return held_out
