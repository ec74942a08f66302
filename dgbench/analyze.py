"""Draw a finished run's style statistics, their correlation, t-SNE of its features, confusion matrices,
its most confident mistakes, and each domain's distance from the unified style beside its accuracy.

  dgbench analyze run=e57ee6
  dgbench analyze run=runs/pacs/csu-0f3c9a1b2d4e5f60 rule=last 'positions=[2,3]' output=figures

run               a run id or its beginning, a run's folder, or a result.json
images            labelled new images, as a tree or a manifest: draws the confusion and mistakes on those
rule              whose weights: source_val or last
positions         numbers or modules' names (default: where the method aligns, else 1, 2 and 3)
images_per_class  in each domain (default: 64)
max_images        in all (default: 5000)
output            a folder (default: analysis/ beside the record; with images, in the working folder)
bare              true leaves the small print off the figures, and writes it beside them
runs_dir          where ids are looked up (default: DGBENCH_RUNS, else ./runs)
own_code          the folder of your own method, backbone or dataset, if the run has one
data_root, dataset.path, cache_dir    where these are, if they have moved
device            auto, cpu, mps, cuda or cuda:N
"""

from pathlib import Path
from typing import Annotated

from omegaconf import DictConfig
from pydantic import BeforeValidator, Field

from dgbench.cli.run_choice import RunChoice
from dgbench.common.errors import UserError
from dgbench.common.files import require_writable
from dgbench.common.settings import Count, Section, Whole, as_list
from dgbench.common.text import quoted
from dgbench.common.validation import validated
from dgbench.data.readers.tables import plain
from dgbench.experiments.analysis.find_record import find_record
from dgbench.experiments.analysis.rebuild import rebuild_run
from dgbench.inference.options import chosen_dataset
from dgbench.runs.folder import RunFolder

Positions = Annotated[tuple[Whole | Annotated[str, Field(strict=True)], ...], Field(min_length=1)]


class MovedDataset(Section):
    path: Path | None


class AnalyzeSettings(RunChoice):
    positions: Annotated[Positions, BeforeValidator(as_list)] | None
    images_per_class: Count
    bare: bool
    images: Path | None
    max_images: Annotated[int, Field(ge=100, strict=True)]
    data_root: Path | None
    dataset: MovedDataset
    cache_dir: Path | None
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]


def analyze_job(config: DictConfig) -> None:
    settings = validated(AnalyzeSettings, plain(config))
    if not settings.run:
        raise UserError("Name a run, as run=ID, run=FOLDER or run=PATH/result.json.")
    if settings.images:
        _analyse_new_images(settings, settings.images)
        return
    path, record = find_record(settings.run, settings.runs_dir.expanduser())
    if not record.targets:
        raise UserError(f"The run {record.run_id} holds no domain out. Name labelled new images, as images=FOLDER.")
    if "merge" in record.config:
        raise UserError("No one command rebuilds a merged run. Name labelled images for it, as images=FOLDER.")
    if "adapt" in record.config:
        raise UserError("An analysis shows a model as it was trained. Score the run with adapt=none, and name that.")
    folder = RunFolder(path.parents[2])
    if not (weights := folder.weights(settings.rule)).is_file():
        raise UserError(f"The run's weights, {weights}, are absent. Restore them, or train it again with rerun=true.")

    here = {"data_root": settings.data_root, "dataset.path": settings.dataset.path, "cache_dir": settings.cache_dir}
    changes = {key: str(value) for key, value in here.items() if value is not None} | {"device": settings.device}
    run = rebuild_run(record, changes, settings.own_code)
    if folder.record(run.score_id) != path:
        raise UserError(f"{path} was moved within its run. Put it back at {folder.record(run.score_id)}.")
    output = (settings.output or path.with_name("analysis")).expanduser()
    require_writable(output, "output")

    from dgbench.experiments.analysis.whole_run import analyse

    analyse(
        run,
        folder,
        record,
        output,
        rule=settings.rule,
        positions=list(dict.fromkeys(settings.positions)) if settings.positions else None,
        images_per_class=settings.images_per_class,
        max_images=settings.max_images,
        bare=settings.bare,
    )


def _analyse_new_images(settings: AnalyzeSettings, images: Path) -> None:
    if not images.expanduser().exists():
        raise UserError(f"images={images} does not exist. Name a tree of class folders, or a manifest.")
    model = settings.load({})
    if model.embeds:
        raise UserError("A re-identification model has no classes to mistake. Use `dgbench evaluate`.")
    output = (settings.output or Path("analysis")).expanduser()
    require_writable(output, "output")
    places = {"dataset.path": images, "cache_dir": settings.cache_dir}
    changes = {"dataset": ["folder"]} | {key: [quoted(str(path))] for key, path in places.items() if path}
    data = chosen_dataset(model.description, changes, settings.own_code)

    from dgbench.experiments.analysis.new_images import analyse_new_images
    from dgbench.inference.evaluating import Evaluation
    from dgbench.tasks.metrics import probabilities_of
    from dgbench.training.device import choose_runtime

    evaluation = Evaluation(
        model, data, list(data.domains), choose_runtime(settings.device, model.description.precision)
    )
    caption = f"Method: {model.description.method.name}, run {model.description.run_id}. Images: {images.name}."
    probabilities = probabilities_of(evaluation.score(model).calibrated)
    analyse_new_images(evaluation.images, probabilities, evaluation.classes, caption, output, settings.bare)
