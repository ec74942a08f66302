"""Everything that `dgbench analyze` writes about one model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from dgbench.common.files import write_atomically
from dgbench.common.settings import SpeedSettings
from dgbench.data.image_set import ImageSet
from dgbench.data.loaded import LoadedDataset
from dgbench.experiments.analysis.drawing import run_caption
from dgbench.experiments.analysis.measures import DomainScore, distances, domain_scores
from dgbench.experiments.analysis.observing import Position, Sample, Styles, default_positions, observe, sample_images
from dgbench.experiments.analysis.score_figures import (
    confusion_pages,
    distance_figure,
    distances_csv,
    mistakes_figure,
    print_distances,
)
from dgbench.experiments.analysis.style_figures import correlation_figure, styles_by_position, tsne_figure
from dgbench.inference.evaluating import Evaluation
from dgbench.inference.model import TrainedModel
from dgbench.reports.figure import rename_in, save_figure
from dgbench.reports.names import display_names
from dgbench.runs.record import Record
from dgbench.tasks import Answers
from dgbench.training.assembly import Assembly
from dgbench.training.building import placed
from dgbench.training.device import choose_runtime
from dgbench.training.plan import Run

log = logging.getLogger(__name__)


class Analysis:
    """Each figure is saved as soon as it is drawn."""

    def __init__(self, model: TrainedModel, data: LoadedDataset, device: str, output: Path, bare: bool) -> None:
        self._model, self._data, self._device, self._output, self._bare = model, data, device, output, bare
        self._names: dict[str, str] = {}

    def of_its_run(self, record: Record, rule: str, positions: Sequence[Position], per_class: int, most: int) -> None:
        """The data must be the run's own."""
        model, self._names = self._model, display_names([record])
        # The model has its weights already, so even a probe's images are put together as any other run's.
        backbone = model.settings.backbone.model_copy(update={"head": "linear"})
        settings = model.settings.model_copy(update={"backbone": backbone, "speed": SpeedSettings()})
        run = Run(settings, self._data, record.sources, record.targets, weights=None)
        assembly = Assembly(run, self._device)
        scorer, method = assembly.scorer, placed(model.method, assembly.runtime, self._data.cache_dir)
        sample = sample_images(run, per_class, most)
        log.info("Analysing %s: %s", run, sample.description)
        observed = observe(scorer, method, sample.images, positions or default_positions(method.network))
        val, target = assembly.sources.val, assembly.target
        answers = scorer.answers(method, target)
        by_name = domain_scores(scorer, scorer.answers(method, val), val, held_out=False)
        by_name |= domain_scores(scorer, answers, target, held_out=True)
        scores = [by_name[name] for name in sample.domains]

        merged = [f"Its weights are an average ({record.config['merge']})."] if "merge" in record.config else []
        warnings = [f"Warning: {each}" for each in record.warnings]
        caption = " ".join([run_caption(run, record.run_id, rule), *merged, *warnings])
        self._save("tsne", tsne_figure(observed.features, sample, caption, run.task.label_noun))
        if run.task.names_one_class:
            remark = "All are held out, and the confidence is not calibrated. "
            self._draw_errors(scores, answers, target, run.label_names("test"), caption, remark)
        else:
            log.info("  %s names no classes, so it has no confusion matrix.", run.task.title.capitalize())
        if observed.styles:
            self._draw_styles(observed.styles, sample, scores, _metric_title(record), caption)
        else:
            name = method.network.name
            log.warning("%s has no numbered positions. For styles, set positions= to modules' names.", name)

    def of_new_images(self, description: str) -> None:
        """It needs the model alone, and none of its training data."""
        model, runtime = self._model, choose_runtime(self._device, self._model.settings.precision)
        evaluation = Evaluation(model, self._data, list(self._data.domains), runtime)
        answers, images = evaluation.score(model).calibrated, evaluation.images
        scores = list(domain_scores(evaluation.scorer, answers, images, held_out=True).values())
        caption = f"Method: {model.settings.method.name}, run {model.stored.run_id}. Images: {description}."
        self._draw_errors(scores, answers, images, evaluation.classes, caption)

    def _draw_errors(
        self,
        scores: Sequence[DomainScore],
        answers: Answers,
        images: ImageSet,
        classes: Sequence[str],
        caption: str,
        remark: str = "",
    ) -> None:
        for stem, figure in confusion_pages(scores, classes, caption):
            self._save(stem, figure)
        if mistakes := mistakes_figure(images, answers, classes, remark + caption):
            self._save("mistakes", mistakes)
        else:
            log.info("  The model gets all %d images right, so there are no mistakes to draw.", len(images))

    def _draw_styles(
        self, styles: Sequence[Styles], sample: Sample, scores: Sequence[DomainScore], metric: str, caption: str
    ) -> None:
        found = [distances(each, sample.images.domains, sample.held_out) for each in styles]
        sampled, task = f"{sample.description} {caption}", self._model.settings.task
        in_percent = task.shown[0] not in task.errors
        self._save("styles", styles_by_position(styles, sample, caption))
        self._save("correlation", correlation_figure(styles, sampled))
        self._save("distances", distance_figure(found, scores, metric, in_percent, f"Distances: {sampled}"))
        write_atomically(self._output / "distances.csv", distances_csv(found, scores))
        log.info("  %s", self._output / "distances.csv")
        print_distances(found, scores, f"{metric}, %" if in_percent else metric)

    def _save(self, stem: str, figure: Figure) -> None:
        save_figure(rename_in(figure, self._names), self._output / stem, self._bare)
        log.info("  %s", self._output / f"{stem}.{{png,pdf}}")


def _metric_title(record: Record) -> str:
    """Of the first that the task shows. The accuracy of one that ranks is its rank 1."""
    metric, measured = record.task.shown[0], record.scores["last"].metrics
    return "Rank 1" if metric == "accuracy" and "R1" in measured else metric.replace("_", " ").capitalize()
