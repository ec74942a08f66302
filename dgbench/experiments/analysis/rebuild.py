"""Makes a recorded run's plan again, and checks that it is the same run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.common.plugins import require_trusted, search_in
from dgbench.common.settings import AugmentSettings, Settings, TrainSettings
from dgbench.common.text import quoted
from dgbench.common.validation import validated
from dgbench.config.arguments import own_config_dirs, prepare_arguments
from dgbench.config.composer import Composer
from dgbench.config.resolve import load_settings
from dgbench.data.loaded import LoadedDataset
from dgbench.models.weights import fetch_weights
from dgbench.reports.records import flat
from dgbench.runs.record import Record
from dgbench.training.plan import Run

#: These steered the command, or the record itself says what became of them.
_NOT_REPEATED = re.compile(r"[+~]*(target|holdout|sources|seed|device|rerun|runs_dir|speed|logger|hydra)\b")
_FOLDER = re.compile(r"(?:data_root|cache_dir)=(['\"]?)(?P<path>.*)\1")


def rebuild_run(record: Record, changes: Mapping[str, str], own_code: Path | None = None) -> Run:
    """`changes` are keys of `dgbench train` that say where things are now."""
    if any(
        re.fullmatch(r"(method|backbone|dataset)=python_\d+", each) for each in record.provenance.get("overrides", [])
    ):
        raise UserError(f"The run {record.run_id} was given Python objects, so no command can rebuild it.")
    if "merge" in record.config:
        raise UserError(f"The run {record.run_id} is an average, which no command trained. Analyse one of its members.")
    recorded = own_config_dirs([each for each in record.provenance.get("overrides", []) if each.startswith("-")])
    if recorded and own_code is None:
        raise UserError(
            f"The run was trained with --config-dir {recorded[0]}. If you trust it, name it as own_code=FOLDER."
        )
    try:
        settings = _settings(record, changes, [own_code.expanduser()] if own_code else [])
        require_trusted(settings.dataset.import_path, "dgbench.data.readers", own_code)
        weights = fetch_weights(settings.backbone.name, settings.backbone.weights, settings.cache_dir)
    except UserError as reason:
        raise UserError(f"The run {record.run_id} cannot be rebuilt from its command. {reason}") from None
    try:
        data = LoadedDataset(settings.dataset, settings.data_root, settings.cache_dir, trains=False)
    except UserError as error:
        advice = "The analysis needs the run's images. If they have moved, set data_root= or dataset.path=."
        raise UserError(f"{error}\n{advice}") from None
    if absent := [name for name in record.sources + record.targets if name not in data.domains]:
        raise UserError(f"This copy of {record.dataset} lacks {listing(absent)}. Set data_root= or dataset.path=.")

    for part in settings.method.members:
        require_trusted(part.import_path, "dgbench.methods", own_code)
    require_trusted(settings.backbone.import_path, "dgbench.models", own_code)
    run = Run(settings, data, record.sources, record.targets, weights)
    if (run.id, run.score_id) != (record.run_id, record.score_id):
        outcome = f"the run id {run.id}" if run.id != record.run_id else "other scores"
        causes = listing(_differences(record, run.new_record()), 5, "; ") or "something that the record does not show"
        raise UserError(
            f"The command of the run {record.run_id} now gives {outcome}. Changed since then: {causes}. "
            "Analyse it with the data, configs and code that trained it, or train it again."
        )
    return run


def _settings(record: Record, changes: Mapping[str, str], folders: Sequence[Path]) -> Settings:
    recorded: list[str] = record.provenance.get("overrides", [])
    overrides = [each for each in recorded if not each.startswith("-") and _still_applies(each)]
    # `auto` might choose other weights on this machine.
    pinned = {"backbone.weights": record.config["backbone"]["weights"], **changes}
    if record.config["dataset"].get("corruptions") == "auto":  # an older default, which took what it found
        generated = any(note.startswith("Generated corruptions") for note in record.notes)
        pinned["dataset.corruptions"] = "generated" if generated else "official"
    overrides += [f"seed={record.seed}", *(f"{key}={quoted(value)}" for key, value in pinned.items())]
    for folder in folders:
        search_in(folder, first=True)
    composer, arguments = Composer("train", folders), prepare_arguments(overrides)
    return _as_recorded(load_settings(composer.values(arguments), recorded), record)


def _as_recorded(settings: Settings, record: Record) -> Settings:
    """Defaults may have changed since, and one command can score a training under several test-time values."""
    config, method = record.config, settings.method
    options = {name: config["method"].get(name, method.neutral.get(name, now)) for name, now in method.options.items()}
    size, trial = config["dataset"]["image_size"], record.seed if settings.dataset.protocol == "domainbed" else 0
    dataset = {"image_size": size if isinstance(size, int) else tuple(size), "trial": trial}
    return settings.model_copy(
        update={
            "method": method.with_options(options),
            "dataset": settings.dataset.model_copy(update=dataset),
            "train": validated(TrainSettings, config["train"], "train"),
            "augment": validated(AugmentSettings, config["augment"], "augment"),
        }
    )


def _still_applies(override: str) -> bool:
    """A folder of another machine gives way to this one's default."""
    if folder := _FOLDER.fullmatch(override):
        return Path(folder["path"]).expanduser().is_dir()
    return not _NOT_REPEATED.match(override)


def _differences(then: Record, now: Record) -> Iterator[str]:
    old, new = then.provenance, now.provenance
    if domains := [name for name, fingerprint in new["data"].items() if old.get("data", {}).get(name) != fingerprint]:
        yield f"the images, decoding, labels or splits of {listing(domains)}"
    if then.scored_leaks:
        yield "that images which the run has seen are now left out of its scores"
    if then.domains != now.domains:
        yield f"the dataset's domains, which were {listing(then.domains)}"
    if old.get("initial_weights_hash") != new["initial_weights_hash"]:
        yield "the initial weights"
    if parts := [part for part, version in new["code"].items() if old.get("code", {}).get(part) != version]:
        yield f"the code ({', '.join(parts)})"
    before = old.get("neutral", {}) | flat(then.config)
    for key, value in flat(now.config).items():
        if key != "dataset.path" and before.get(key, value) != value:
            yield f"{key}, from {before[key]} to {value}"
