"""Everything that `dgbench analyze` writes about one finished run."""

import logging
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from dgbench.common.errors import as_sentences
from dgbench.common.files import write_atomically
from dgbench.experiments.analysis import captions
from dgbench.experiments.analysis.confusion_figure import confusion_pages
from dgbench.experiments.analysis.correlation_figure import correlation_figure
from dgbench.experiments.analysis.distance_figure import distance_figure
from dgbench.experiments.analysis.distance_table import as_csv, print_distances
from dgbench.experiments.analysis.measures import distances
from dgbench.experiments.analysis.mistakes_figure import mistakes_figure
from dgbench.experiments.analysis.probe import Position, default_positions, observe
from dgbench.experiments.analysis.sample import sample_images
from dgbench.experiments.analysis.scores import recorded_answers, source_scores, target_scores
from dgbench.experiments.analysis.style_figure import styles_by_position
from dgbench.experiments.analysis.trained import trained_method
from dgbench.experiments.analysis.tsne_figure import tsne_figure
from dgbench.reports.figure import rename_in, save_figure
from dgbench.reports.names import display_names
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Record
from dgbench.training.assembly import Assembly
from dgbench.training.plan import Run

log = logging.getLogger(__name__)


def analyse(
    run: Run,
    folder: RunFolder,
    record: Record,
    output: Path,
    *,
    rule: str,
    positions: Sequence[Position] | None,
    images_per_class: int,
    max_images: int,
    bare: bool = False,
) -> None:
    """Each figure is saved as soon as it is drawn."""
    predictions = None if run.is_retrieval else folder.record(run.score_id).with_name("predictions.npz")
    of_targets = list(target_scores(run.targets, record.scores[rule], rule, predictions))
    assembly = Assembly(run, on_images=True)
    method = trained_method(assembly, rule, folder)
    sample = sample_images(run, images_per_class, max_images)
    log.info("Analysing %s: %s", run, sample.description)
    observed = observe(assembly, method, sample.images, positions or default_positions(method.network))
    by_name = {each.name: each for each in (*source_scores(assembly, method), *of_targets)}
    scores = [by_name[name] for name in sample.domains]

    def save(stem: str, figure: Figure) -> None:
        save_figure(rename_in(figure, display_names([record])), output / stem, bare)
        log.info("  %s", output / f"{stem}.{{png,pdf}}")

    caption = " ".join([captions.of_run(run, rule), *(f"Warning: {as_sentences(each)}" for each in record.warnings)])
    sampled = f"{sample.description} {caption}"
    metric = "Rank 1" if run.is_retrieval else "Accuracy"
    found = [distances(each, sample.images.domains, sample.held_out) for each in observed.styles]
    if found:
        save("styles", styles_by_position(observed.styles, sample, caption))
        save("correlation", correlation_figure(observed.styles, sampled))
        save("distances", distance_figure(found, scores, metric, f"Distances: {sampled}"))
        write_atomically(output / "distances.csv", as_csv(found, scores))
        log.info("  %s", output / "distances.csv")
    else:
        log.warning("%s has no numbered positions. For styles, set positions= to modules' names.", method.network.name)
    save("tsne", tsne_figure(observed.features, sample, caption, "identity" if run.is_retrieval else "class"))
    if run.is_retrieval:
        log.info("  Re-identification names no classes, so it has no confusion matrix.")
    else:
        for stem, figure in confusion_pages(scores, run.class_names("test"), caption):
            save(stem, figure)
    if predictions:
        said, confidence = recorded_answers(rule, predictions)
        held_out = f"All are held out, and the confidence is not calibrated. {caption}"
        if mistakes := mistakes_figure(assembly.target, said, confidence, run.class_names("test"), held_out):
            save("mistakes", mistakes)
    if found:
        print_distances(found, scores, metric)
