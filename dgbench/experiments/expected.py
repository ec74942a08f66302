"""A run as far as it can be known without its data: enough to count it, to cost it, and to recognise its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import time
from typing import Self

from dgbench.common.settings import About, DatasetSettings, Settings
from dgbench.data.loaded import split_sizes
from dgbench.data.names import match_names
from dgbench.runs import identity
from dgbench.training.clock import Clock
from dgbench.training.execute import finished_record
from dgbench.training.plan import Run, partitions

#: `train`, `val`, `test` and `all` → images.
Sizes = Mapping[str, int]

#: The head is too small a part of a network for this guess to show in a cost.
_CLASSES_IF_UNKNOWN = 100


@dataclass(frozen=True)
class ExpectedRun:
    settings: Settings
    sources: list[str]
    targets: list[str]
    #: Of each source and target.
    sizes: Mapping[str, Sizes]
    classes: list[str]
    #: Equal for the runs that share a training. Without the data, these two name no folder.
    id: str
    score_id: str
    is_trained: bool = False
    is_scored: bool = False
    #: A cost does not depend on them.
    weights: None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        sizes = {domain.name: split_sizes(domain) for domain in run.domains(run.sources + run.targets)}
        is_trained = not run.settings.rerun and run.folder.training.is_file()
        is_scored = finished_record(run, started=time()) is not None
        return cls(
            run.settings, run.sources, run.targets, sizes, run.classes, run.id, run.score_id, is_trained, is_scored
        )

    def count(self, split: str) -> int:
        return sum(self.sizes[name][split] for name in (self.targets if split == "test" else self.sources))

    @property
    def batch_size(self) -> int:
        train = self.settings.train
        if train.batch_per_domain:
            return train.batch_per_domain * len(self.sources)
        return min(train.batch_size, max(2, self.count("train")))

    @property
    def clock(self) -> Clock:
        train = self.settings.train
        one_pass = max(1, int(self.count("train") * train.data_share) // self.batch_size)
        return Clock.of(train, lambda _: train.steps_per_epoch or one_pass)

    @property
    def trained_images(self) -> int:
        """Over all its steps, without any gain from `train.patience`."""
        return self.clock.steps * self.batch_size


def expected_runs(settings: Settings) -> list[ExpectedRun]:
    """From the sizes in the dataset's YAML file. There are none if that does not name its domains."""
    dataset, about = settings.dataset, settings.dataset.about or About()
    known = list(about.counts or dataset.layout.get("domains", ()))
    if not known:
        return []
    if len(known) == 1:  # it always trains, as CIFAR's clean images do, and only the data names the targets
        held_out: Sequence[tuple[list[str], list[str]]] = [(known, [])]
    else:
        held_out = partitions(settings, match_names(dataset.domains or known, known, "dataset.domains"), [])
    sizes = {name: _sizes(about.counts.get(name, {}), dataset) for name in known}  # type: ignore[arg-type]
    classes = [str(number) for number in range(about.classes or _CLASSES_IF_UNKNOWN)]
    runs = []
    for sources, targets in held_out:
        trained, scored = (dict.fromkeys(names, dataset.name) for names in (sources, targets))
        run_id = identity.run_id(settings, trained, settings.backbone.weights, scored if settings.eval.oracle else {})
        own_sizes = {name: sizes[name] for name in sources + targets}
        score_id = identity.score_id(settings, scored, known)
        runs.append(ExpectedRun(settings, sources, targets, own_sizes, classes, run_id, score_id))
    return runs


def _sizes(published: Sizes, dataset: DatasetSettings) -> Sizes:
    """What is not published follows from the rest: a tenth validates, and a domain is scored whole."""
    whole = published.get("all", published.get("train", 0) + published.get("test", 0))
    test = published.get("test", whole)
    rest = whole - test or whole
    if dataset.protocol == "domainbed":
        sizes = {"train": whole - whole // 5, "val": whole // 5, "test": whole - whole // 5}
    elif published.get("train"):
        sizes = {"train": published["train"], "val": published.get("val", test), "test": test}
    else:
        sizes = {"train": rest - rest // 10, "val": rest // 10, "test": test}
    sizes = {split: min(size, dataset.limit or size) for split, size in sizes.items()}
    return sizes | {"all": min(whole, sum(sizes.values()))}
