"""The runs that settings stand for: which domains train and which are held out, under which id."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.common.hashing import hash_value
from dgbench.common.settings import Settings
from dgbench.data.cache import DECODER_REVISION
from dgbench.data.copies import Leaks, find_leaks
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import match_names, name_key, siblings, spelling
from dgbench.data.table import Domain
from dgbench.models.weights import Weights, fetch_weights, is_file
from dgbench.runs import identity
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Record, ScoredTask, StoredModel
from dgbench.tasks.base import Split, Task, task_of

#: Each is a training of its own.
MAX_HELD_OUT_SETS = 1000


@dataclass(frozen=True)
class Run:
    """One training and its scoring."""

    settings: Settings
    data: LoadedDataset
    sources: list[str]
    targets: list[str]
    weights: Weights | None

    def __post_init__(self) -> None:
        # Here, so that whoever makes a run reads every domain with the range of its sources.
        object.__setattr__(self, "data", self.data.as_read_from(self.sources))
        if facts := task_of(self.settings.task).facts_of_sources(self.domains(self.sources)):
            task = self.settings.task.model_copy(update={"facts": facts})
            object.__setattr__(self, "settings", self.settings.model_copy(update={"task": task}))

    def __str__(self) -> str:
        settings, targets = self.settings, listing(self.targets, 3) or "nothing"
        method = " ".join([settings.method.name, *settings.swept_words()])
        return f"{method} on {settings.dataset.name}, {targets} held out, seed {settings.seed}"

    def domains(self, names: Sequence[str]) -> list[Domain]:
        return [self.data.domains[name] for name in names]

    @cached_property
    def task(self) -> Task:
        return task_of(self.settings.task)

    @cached_property
    def classes(self) -> list[str]:
        return self.task.classes(self.domains(self.sources))

    def label_names(self, split: Split) -> list[str]:
        """What the labels of that split stand for."""
        return self.task.label_names(
            self.classes, self.domains(self.targets if split == "test" else self.sources), split
        )

    @property
    def leaks(self) -> Leaks:
        return find_leaks(self.data, self.sources, self.targets)

    @cached_property
    def left_out(self) -> dict[str, list[int]]:
        """For each split that leaks, the places of the images that are not scored. A benchmark keeps them."""
        if self.data.is_published:
            return {}
        return {split: np.flatnonzero(leak.among).tolist() for split, leak in self.leaks.items() if leak.among.any()}

    @property
    def weights_file(self) -> Path | None:
        return self.weights.file if self.weights else None

    @cached_property
    def id(self) -> str:
        oracle = self._as_used(self.targets, "test") if self.settings.eval.oracle else {}
        weights = self.weights.sha256 if self.weights else None
        return identity.run_id(self.settings, self._as_used(self.sources, "val"), weights, oracle)

    @cached_property
    def score_id(self) -> str:
        return identity.score_id(self.settings, self._as_used(self.targets, "test", "out"), list(self.data.domains))

    @cached_property
    def folder(self) -> RunFolder:
        settings = self.settings
        return RunFolder.of(settings.runs_dir, settings.dataset.name, settings.method.name, self.id)

    def new_record(self) -> Record:
        settings, used = self.settings, self.sources + self.targets
        config = settings.as_config() | {
            "target": self.targets,
            "holdout": len(self.targets),
            "sources": self.sources,
        }
        return Record(
            status="running",
            run_id=self.id,
            score_id=self.score_id,
            task=ScoredTask(**settings.task.model_dump(include={"name", "shown", "errors", "unitless"})),
            dataset=settings.dataset.name,
            method=settings.method.name,
            seed=settings.seed,
            sources=self.sources,
            targets=self.targets,
            domains=[name for name in self.data.domains if name not in self.data.sources],
            classes=self.classes,
            notes=[*self.data.table_notes, *self.task.notes()],
            warnings=list(self.data.cautions),
            config=config,
            provenance={
                "overrides": settings.words(),
                "given": [key.lstrip("+") for key in settings.given],
                "changed": list(settings.changed),
                "display_names": settings.display_names(),
                "neutral": settings.neutral_values(),
                "code": identity.code_version(settings) | identity.adapter_version(settings),
                "searched": list(settings.searched),
                "data": {name: self.data.version(name) for name in used},
                "split": self.data.split_name,
                "split_hash": hash_value([self.data.split_hash(name) for name in self.sources])[:16],
                "initial_weights_hash": self.weights.sha256 if self.weights else None,
            },
        )

    def stored_record(self) -> Record:
        """It has none yet if its job died while another command was training it."""
        return self.folder.read_record(self.score_id) or self.new_record()

    def stored_model(
        self, epochs: int, steps: int, class_weights: Sequence[float] | None, file_hashes: dict[str, str]
    ) -> StoredModel:
        settings, method = self.settings, self.settings.method
        recorded = [record.config["method"] for record in self.folder.finished_records()]
        disputed = [name for name in method.test_time if any(each[name] != method.options[name] for each in recorded)]
        backbone = settings.backbone
        if settings.is_probe and self.weights and is_file(backbone.weights):  # loading needs it, from any folder
            backbone = backbone.model_copy(update={"weights": str(self.weights.file)})
        path = settings.dataset.path and settings.dataset.path.expanduser().absolute()
        value_range = self.data.settings.value_range
        as_trained = {
            "method": method.with_options({name: method.options[method.test_time[name]] for name in disputed}),
            "backbone": backbone,
            "dataset": settings.dataset.model_copy(update={"path": path, "value_range": value_range}),
            "adapt": None,  # it belongs to a score
        }
        return StoredModel(
            run_id=self.id,
            settings=settings.model_copy(update=as_trained),
            fitted_range=value_range != settings.dataset.value_range,
            decoder=DECODER_REVISION,
            classes=self.classes,
            class_weights=class_weights and list(class_weights),
            sources={name: self.data.fingerprint(name) for name in self.sources},
            targets=self.targets,
            epochs=epochs,
            steps=steps,
            file_hashes=file_hashes,
            initial_weights_hash=self.weights.sha256 if self.weights else None,
            code=identity.code_version(settings),
        )

    def _as_used(self, names: Sequence[str], *splits: str) -> dict[str, str]:
        """The domains' fingerprints, which change if images of `splits` are left out, or need more of the decoder."""
        left_out = [hash_value([split, self.left_out[split]]) for split in splits if split in self.left_out]
        exact, fingerprints = siblings(self.classes), {}
        for name in names:
            # A domain that has only one of AA and Aa does not say which in its own fingerprint.
            spelt = [spelling(each) for each in self.data.domains[name].classes if name_key(each) in exact]
            if self.settings.train.prompts and name in self.sources:  # which put the names to CLIP as they are written
                spelt += self.classes
            plain, further = self.data.fingerprint(name), [*left_out, *self.data.decoder(name), *spelt]
            fingerprints[name] = hash_value([plain, *further])[:16] if further else plain
        return fingerprints


class Planner:
    """Reads each dataset once, however many settings it plans."""

    def __init__(self) -> None:
        self._datasets: dict[str, LoadedDataset] = {}

    def runs(self, settings: Settings) -> list[Run]:
        """One for each held-out set."""
        if settings.dataset.protocol == "domainbed":
            dataset = settings.dataset.model_copy(update={"trial": settings.seed})
            settings = settings.model_copy(update={"dataset": dataset})
        data = self.dataset(settings)
        divided = partitions(settings, list(data.domains), data.sources)
        weights = fetch_weights(settings.backbone.name, settings.backbone.weights, settings.cache_dir)
        runs = [Run(settings, data, sources, targets, weights) for sources, targets in divided]
        for run in runs:
            run.task.check_domains(run.classes, run.domains(run.sources), "train")
            if run.targets:
                run.task.check_domains(run.classes, run.domains(run.targets), "test")
        return runs

    def sweep(self, sweep: Iterable[Settings]) -> list[Run]:
        """Each score once, with those of one training together."""
        return [run for job in as_jobs(run for settings in sweep for run in self.runs(settings)) for run in job]

    def dataset(self, settings: Settings) -> LoadedDataset:
        key = settings.model_dump_json(include={"dataset", "data_root", "cache_dir"}) + settings.task.import_path
        if key not in self._datasets:
            folders = settings.data_root, settings.cache_dir
            self._datasets[key] = LoadedDataset(settings.dataset, *folders, task=task_of(settings.task))
        return self._datasets[key]


def as_jobs(runs: Iterable[Run]) -> list[list[Run]]:
    """Group the runs that share a training, and drop repeats."""
    jobs: dict[Path, dict[str, Run]] = {}
    for run in runs:
        jobs.setdefault(run.folder.path, {}).setdefault(run.score_id, run)
    return [list(job.values()) for job in jobs.values()]


def partitions(settings: Settings, domains: list[str], own_sources: list[str]) -> list[tuple[list[str], list[str]]]:
    """Each run's sources and targets. `own_sources` are those of the dataset's protocol, if it has one."""
    if own_sources and (settings.sources or settings.holdout > 1):
        raise UserError(f"In this dataset, {listing(own_sources)} always trains. Leave out sources and holdout.")
    fixed = match_names(settings.sources, domains, "sources") if settings.sources else own_sources
    if settings.target == ("none",) and "none" not in map(name_key, domains):
        if settings.holdout > 1 or settings.eval.oracle:
            raise UserError("target=none holds no domain out. Leave out holdout and eval.oracle.")
        held_out: list[list[str]] = [[]]
    elif len(domains) == 1:
        raise UserError(
            f"The dataset has only the domain {domains[0]}, so none can be held out. Set target=none to train on it, "
            "or add a domain: a tree is <domain>/<class>/<image>."
        )
    elif settings.target == ("all",) and own_sources:
        held_out = [[name for name in domains if name not in fixed]]
    elif settings.target == ("all",):
        candidates = [name for name in domains if name not in fixed]
        most = len(candidates) if fixed else len(domains) - 1
        if settings.holdout > most:
            raise UserError(
                f"holdout={settings.holdout} is too many: at most {most} of the domains {listing(domains, 10)} "
                "can be held out. Lower it, or check sources and dataset.domains."
            )
        if math.comb(len(candidates), settings.holdout) > MAX_HELD_OUT_SETS:
            raise UserError(
                f"holdout={settings.holdout} of {len(candidates):,} domains gives more than {MAX_HELD_OUT_SETS:,} "
                "held-out sets, which is the limit. Name the domains to hold out in target, or change holdout."
            )
        held_out = [list(names) for names in combinations(candidates, settings.holdout)]
    else:
        targets = match_names(settings.target, domains, "target")
        if settings.holdout not in (1, len(targets)):
            raise UserError("holdout only applies with target=all. Leave one of the two out.")
        if both := [name for name in targets if name in fixed]:
            raise UserError(f"{listing(both)} is both a source and a target. Remove it from one of them.")
        if len(targets) == len(domains):
            raise UserError("target holds out every domain, which leaves none to train on. Name fewer.")
        held_out = [targets]
    return [(fixed or [name for name in domains if name not in targets], targets) for targets in held_out]
