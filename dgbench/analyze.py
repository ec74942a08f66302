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

from pydantic import BeforeValidator, Field

from dgbench.common.errors import UserError, listing
from dgbench.common.files import require_writable
from dgbench.common.settings import Count, Device, Whole, as_list
from dgbench.config.command import Command, run_command
from dgbench.config.keys import under
from dgbench.data.loaded import LoadedDataset
from dgbench.inference.options import RunOptions, chosen_dataset
from dgbench.runs.folder import RunFolder, find_run
from dgbench.runs.record import RECORD_NAME, DamagedFile, Record, StoredModel

Positions = Annotated[tuple[Whole | Annotated[str, Field(strict=True)], ...], Field(min_length=1)]


class Options(RunOptions):
    images: Path | None = None
    positions: Annotated[Positions, BeforeValidator(as_list)] | None = None
    images_per_class: Count = 64
    max_images: Annotated[int, Field(ge=100, strict=True)] = 5000
    bare: bool = False
    device: Device = "auto"


def analyze(command: Command) -> None:
    options = command.options(Options, also=["data_root", "dataset.path", "cache_dir"])
    folder = options.folder()
    if options.images:
        _analyse_new_images(command, options, options.images.expanduser())
    else:
        _analyse_run(command, options, folder)


def _analyse_run(command: Command, options: Options, folder: RunFolder) -> None:
    path, record = _finished_record(options.run or "", options.runs_dir.expanduser())
    if not record.targets:
        raise UserError(f"The run {record.run_id} holds no domain out. Name labelled new images, as images=FOLDER.")
    if "adapt" in record.config:
        raise UserError("An analysis shows a model as it was trained. Score the run with adapt=none, and name that.")
    if not (weights := folder.weights(options.rule)).is_file():
        raise UserError(f"The run's weights, {weights}, are absent. Restore them, or train it again with rerun=true.")
    data = _own_images(folder.read_model(), record, command, options.own_code)
    output = (options.output or path.with_name("analysis")).expanduser()
    require_writable(output, "output")
    model = options.model_copy(update={"run": str(path)}).load({})  # with the test-time options of that record

    from dgbench.experiments.analysis.analysing import Analysis

    positions = list(dict.fromkeys(options.positions or ()))
    analysis = Analysis(model, data, options.device, output, options.bare)
    analysis.of_its_run(record, options.rule, positions, options.images_per_class, options.max_images)


def _analyse_new_images(command: Command, options: Options, images: Path) -> None:
    if not images.exists():
        raise UserError(f"images={images} does not exist. Name a tree of class folders, or a manifest.")
    model = options.load({})
    model.task.require_classes("A figure of mistakes", "Use `dgbench evaluate`.")
    output = (options.output or Path("analysis")).expanduser()
    require_writable(output, "output")
    keys = {"dataset": "folder", "dataset.path": str(images), **under(command.keys, "cache_dir")}
    data = chosen_dataset(model.stored, Command(keys), options.own_code)

    from dgbench.experiments.analysis.analysing import Analysis

    Analysis(model, data, options.device, output, options.bare).of_new_images(images.name)


def _own_images(stored: StoredModel, record: Record, command: Command, own_code: Path | None) -> LoadedDataset:
    """The run's dataset, if its fingerprints are still those that the run stored."""
    cure = "If they have moved, set data_root= or dataset.path=."
    try:
        data = chosen_dataset(stored, command, own_code, has_moved=True)
    except UserError as error:
        raise UserError(f"{error}\nThe analysis needs the run's images. {cure}") from None
    if absent := [name for name in record.sources + record.targets if name not in data.domains]:
        raise UserError(f"This copy of {record.dataset} lacks the images of {listing(absent)}. {cure}")
    changed = [name for name, fingerprint in stored.sources.items() if data.fingerprint(name) != fingerprint]
    changed += [name for name in record.targets if data.version(name) != record.provenance["data"].get(name)]
    if changed:
        raise UserError(
            f"The images, decoding, labels or splits of {listing(changed)} have changed since the run {record.run_id}. "
            "Analyse it with the data that it had, name other images as images=FOLDER, or train it again."
        )
    return data


def _finished_record(name: str, runs_dir: Path) -> tuple[Path, Record]:
    records = {path: _load(path) for path in _candidates(name, runs_dir)}
    done = {path: record for path, record in records.items() if record.status == "done"}
    if not done:
        record = next(iter(records.values()))
        state = "is unfinished" if record.status == "running" else record.status
        cause = f" ({record.error.splitlines()[0].rstrip('.')})" if record.error else ""
        raise UserError(f"The run {record.run_id} {state}{cause}. Only a finished run can be analysed.")
    done = {path: record for path, record in done.items() if "adapt" not in record.config} or done
    if len(done) > 1:
        lines = [f"run={path.parent}  ({_particulars(record, list(done.values()))})" for path, record in done.items()]
        choices = listing(lines, 20, "\n  ")
        raise UserError(f"The run {name} was scored in {len(done)} ways. Name one:\n  {choices}")
    return next(iter(done.items()))


def _candidates(name: str, runs_dir: Path) -> list[Path]:
    folder, named = find_run(name, runs_dir)
    if found := [named] if named else sorted(folder.path.glob(f"scores/*/{RECORD_NAME}")):
        return found
    raise UserError(f"{folder.path} holds no scores/*/{RECORD_NAME}. Repeat the command that trained it.")


def _load(path: Path) -> Record:
    try:
        return Record.load(path)
    except DamagedFile as reason:
        raise UserError(f"{path} is {reason}. Name a {RECORD_NAME} that `dgbench train` wrote.") from None


def _particulars(record: Record, among: list[Record]) -> str:
    def facts(each: Record) -> dict[str, object]:
        options = {f"method.{name}": value for name, value in each.config["method"].items()}
        return {
            "target": listing(each.targets, 3),
            **options,
            **{key: each.config[key] for key in ("recipe", "budget")},
        }

    others = [facts(each) for each in among]
    telling = [f"{key} {value}" for key, value in facts(record).items() if any(o.get(key) != value for o in others)]
    return ", ".join(telling) or "on other copies of the data"


if __name__ == "__main__":
    run_command(analyze, __doc__)
