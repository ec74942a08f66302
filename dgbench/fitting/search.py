"""Tries candidates from cheap to dear while the minutes last. Ordinary runs score each, without one domain."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from time import monotonic

import numpy as np

from dgbench.common.console import duration, log_level
from dgbench.common.errors import RunFailed, UserError, listing
from dgbench.common.settings import Settings
from dgbench.config.composer import Composer
from dgbench.config.keys import Keys
from dgbench.config.options import task_settings
from dgbench.data.loaded import LoadedDataset
from dgbench.data.table import Domain, class_union
from dgbench.fitting.candidates import Candidate, Catalogue, Costs
from dgbench.models.hub import MissingWeights
from dgbench.models.weights import fetch_weights
from dgbench.runs.record import Record, metric_text
from dgbench.tasks.base import task_of
from dgbench.training.device import choose_runtime
from dgbench.training.launch import Launch
from dgbench.training.plan import Planner, Run
from dgbench.training.tracking.base import Tracker

log = logging.getLogger(__name__)

_FOLDS = 5
#: The shares of the images that a subset may have. With few of them, a repeat finds the same one.
_SHARES = [round(2 ** (-step / 2), 6) for step in range(40)]
_LEAST_IMAGES_PER_CLASS = 20
#: Of the time: what the core candidates may take, and what is kept back for wrong estimates.
_FOR_THE_CORE, _SPARE = 0.8, 0.04
#: A class is rare if the commonest has this many times its images.
_RARE = 4


@dataclass(eq=False)
class Trial:
    candidate: Candidate
    #: One for each held-out set, with their records.
    runs: list[Run]
    records: list[Record]
    #: For each domain: its score when it was held out, and the images that were scored.
    scores: dict[str, float]
    counts: dict[str, int]
    seconds: float = 0.0
    #: Trained on all domains. Only a trial that has been the best has one.
    final: Run | None = None
    #: Of the winner: the same trial on the larger share that its final run has, if there was time for that.
    on_more: "Trial | None" = None

    @property
    def largest(self) -> "Trial":
        """The one that is most like the model that would be shipped."""
        return self.on_more or self

    @property
    def score(self) -> float:
        return fmean(self.scores.values())

    @property
    def is_zero_shot(self) -> bool:
        """Then more images would teach it nothing."""
        return self.runs[0].settings.train.zero_shot

    @property
    def learns_from_features(self) -> bool:
        return self.runs[0].settings.train.solve and not self.is_zero_shot


class _OutOfTime(Exception):
    pass


class _Deadline(Tracker):
    def __init__(self, seconds_left: Callable[[], float]) -> None:
        self._seconds_left = seconds_left

    def stepped(self, step: int, images: int, mean_loss: Callable[[], float]) -> None:
        if self._seconds_left() < 0:
            raise _OutOfTime


class Search:
    """Making one reads the dataset, and raises what `train` would. `keys` are the command's, and hold for every run."""

    def __init__(self, composer: Composer, keys: Keys, minutes: float, unrestricted: bool, started: float) -> None:
        self._composer, self._planner, self._end = composer, Planner(), started + 60 * minutes * (1 - _SPARE)
        self._unrestricted, self._keys, self._defaults = unrestricted, dict(keys), dict[str, object]()
        self.task = task_of(task_settings(composer.values(keys)["task"]))
        self.catalogue = Catalogue.load(composer.config_dirs, self.task.label_kind)
        self.trials: list[Trial] = []
        self.best: Trial | None = None
        #: A candidate's name → why it has no score.
        self.missed: dict[str, str] = {}
        #: Whether a repeat might do better: a download failed, or the last training.
        self.is_cut_short = False
        #: Settings whose runs have met so many images.
        self._done: list[tuple[Settings, int]] = []

        first = self._settings(self.catalogue.candidates[0], 1.0)
        data = LoadedDataset(first.dataset, first.data_root, first.cache_dir, needs_domains=False, task=self.task)
        if len(data.domains) == 1:
            self._defaults["dataset.folds"] = _FOLDS
            data = self._planner.dataset(self._settings(self.catalogue.candidates[0], 1.0))
        self.domains = list(data.domains.values())
        self.task.facts = self.task.facts_of_sources(self.domains)
        self.images = sum(len(domain.labels) for domain in self.domains)
        if self.task.names_one_class and _has_rare_classes(self.domains):
            self._defaults |= {"eval.metric": "balanced_accuracy", "train.class_weights": "balanced"}
        self.settings = self._settings(self.catalogue.candidates[0], 1.0)
        self.held_out = self._held_out_sets()
        self._costs = Costs(choose_runtime(first.device, first.precision, first.speed), self.domains)
        self.share = 1.0

    def run(self) -> None:
        """After an interruption too, `best` is the best so far, with its final run."""
        self.share = self._share_for_the_core()
        some = "all" if self.share == 1 else f"{self._count(self.share):,} of the"
        parts = "folds" if self.settings.dataset.folds else "domains"
        log.info(
            "Comparing candidates on %s %s images, by %s, with each of %d %s held out.",
            some,
            f"{self.images:,}",
            self.settings.eval.metric,
            sum(map(len, self.held_out)),
            parts,
        )
        too_dear = []
        for candidate in self.catalogue.candidates:
            try:
                self._try(candidate)
            except (_OutOfTime, UserError) as reason:
                if (
                    isinstance(reason, UserError)
                    and not isinstance(reason, MissingWeights | RunFailed)
                    and not self.best
                ):
                    raise  # it is the data's fault, or the command's
                self.is_cut_short |= isinstance(reason, MissingWeights)
                self.missed[candidate.name] = str(reason) or "It ran out of time."
                if isinstance(reason, _OutOfTime):
                    too_dear.append(candidate.name)
                else:
                    log.info("%s: not scored. %s", candidate.name, reason)
        if too_dear:
            log.info("No time for %s. To try more, raise minutes.", listing(too_dear, 3))
        if self.best is None:
            raise RunFailed(f"No candidate has a score: {listing(self.missed.values(), 3, ' ')}")
        if not self.best.is_zero_shot:
            self._train_on_more(self.best)

    def final_run(self, candidate: Candidate, share: float) -> Run:
        return self._planner.runs(self._settings(candidate, share, target="none"))[0]

    def merit(self, score: float) -> float:
        return -score if self.settings.lower_is_better else score

    def is_barred(self, candidate: Candidate) -> bool:
        pretraining = self.catalogue.pretraining(candidate)
        return self._unrestricted and pretraining is not None and pretraining.restricted

    def _try(self, candidate: Candidate) -> None:
        if self.is_barred(candidate):
            raise UserError("Its makers limit what its weights may be used for.")
        # The best so far is to be trained on all the images before anything dearer than the core is tried.
        reserve = self._cost_of_more(self.best, 1.0) if self.best and not candidate.core else 0
        if self.best and self._cost(candidate, self.share) + reserve > self._left(candidate):
            raise _OutOfTime(f"It would take about {duration(self._cost(candidate, self.share))}, which is not left.")
        settings = self._settings(candidate, self.share)
        with self._off_the_clock():
            fetch_weights(settings.backbone.name, settings.backbone.weights, settings.cache_dir)
        started, expected = monotonic(), self._cost(candidate, self.share)
        trial = self._trial(candidate, self.share)
        if self.best is None or self.merit(trial.score) >= self.merit(self.best.score):
            final = self.final_run(candidate, self.share)
            self._train(candidate, [final])
            trial.final, self.best = final, trial
        trial.seconds = monotonic() - started
        self.trials.append(trial)
        self._done.append((settings, self._count(self.share)))
        self._costs.learn(settings, expected, trial.seconds)
        shown = metric_text(settings.eval.metric, trial.score, settings.task.errors)
        log.info(
            "%s: %s, in %s. Best so far: %s.", candidate.name, shown, duration(trial.seconds), self.best.candidate.name
        )

    def _trial(self, candidate: Candidate, share: float) -> Trial:
        runs = self._planner.sweep(self._settings(candidate, share, target=names) for names in self.held_out)
        records, metric = self._train(candidate, runs), self.settings.eval.metric
        parts = {name: each.scores["source_val"].parts[name] for each in records for name in each.targets}
        scores = {name: score for name, part in parts.items() if (score := part.metrics[metric]) is not None}
        if len(scores) < 2:
            raise UserError(f"eval.metric={metric} is undefined in the held-out domains. Set another.")
        return Trial(candidate, runs, records, scores, {name: parts[name].count for name in scores})

    def _train_on_more(self, best: Trial) -> None:
        """On all the images, or on as many as there is time for. If time is left then, it is scored on as many."""
        larger = [share for share in _SHARES if share > self.share]
        if share := next(
            (each for each in larger if self._cost_of_more(best, each) < self._left(best.candidate)), None
        ):
            log.info("Training %s on %s images.", best.candidate.name, f"{self._count(share):,}")
            final = self.final_run(best.candidate, share)
            try:
                self._train(best.candidate, [final])
                best.final = final
                self._done.append((final.settings, self._count(share)))
                if self._cost(best.candidate, share) < self._left(best.candidate):
                    log.info("Scoring it again with those images, for a truer promise.")
                    best.on_more = self._trial(best.candidate, share)
            except _OutOfTime:
                log.info("That ran out of time, so what was done before it counts.")
            except UserError as reason:
                self.is_cut_short = True
                log.warning("That failed, so what was done before it counts. %s", reason)

    def _train(self, candidate: Candidate, runs: Sequence[Run]) -> list[Record]:
        """The first candidate has no deadline, so that there is a model in any case."""
        is_timed = self.best is not None and not runs[0].settings.train.solve
        with log_level("dgbench.training", logging.CRITICAL):
            Launch(runs).run((lambda _: _Deadline(lambda: self._left(candidate))) if is_timed else None)
        records = [run.stored_record() for run in runs]
        if unfinished := [record for record in records if record.status != "done"]:
            raise RunFailed(f"A run {unfinished[0].status}: {unfinished[0].error}.")
        return records

    def _settings(self, candidate: Candidate, share: float, **keys: object) -> Settings:
        subset = {"dataset.share": share} if share < 1 else {}
        return self._composer.settings(candidate.keys | self._defaults | self._keys | subset | keys)

    def _held_out_sets(self) -> list[list[str]]:
        """Each domain by itself, or if there are many, a few at a time."""
        count = len(self.domains) if len(self.domains) <= _FOLDS + 1 else _FOLDS
        sets = [self.domains[start::count] for start in range(count)]
        self.task.check_domains(self.task.classes(self.domains), self.domains, "train")
        for own in sets:
            rest = [domain for domain in self.domains if all(domain is not each for each in own)]
            try:
                self.task.check_domains(self.task.classes(rest), rest, "train")
                self.task.check_domains(self.task.classes(rest), own, "test")
            except UserError as reason:
                # Scoring the others alone would reward a model that never names these classes.
                where = "in two groups" if self.settings.dataset.folds else "at two sites"
                raise UserError(
                    f"{listing(each.name for each in own)} cannot be held out, so nothing would show that a model "
                    "tells the classes apart, and not just where they come from. "
                    f"Add images, so that each class is {where}. {reason}"
                ) from reason
        return [[domain.name for domain in own] for own in sets]

    def _share_for_the_core(self) -> float:
        core = [each for each in self.catalogue.candidates if each.core and not self.is_barred(each)]
        least = _LEAST_IMAGES_PER_CLASS * len(self.task.classes(self.domains)) * len(self.held_out)
        shares = [1.0, *(share for share in _SHARES[1:] if self._count(share) >= least)]
        for share in shares:
            done: list[tuple[Settings, int]] = []
            seconds = 0.0
            for candidate in core:
                seconds += self._costs.of(
                    candidate,
                    settings := self._settings(candidate, share),
                    self._count(share),
                    len(self.held_out) + 1,
                    done,
                )
                done.append((settings, self._count(share)))
            if not core or seconds <= _FOR_THE_CORE * self._left(core[-1]):
                return share
        return shares[-1]

    def _count(self, share: float) -> int:
        return round(share * self.images)

    def _cost(self, candidate: Candidate, share: float) -> float:
        runs = len(self.held_out) + 1
        return self._costs.of(candidate, self._settings(candidate, share), self._count(share), runs, self._done)

    def _cost_of_more(self, trial: Trial, share: float) -> float:
        if share <= self.share or trial.is_zero_shot:
            return 0.0
        return self._costs.of(
            trial.candidate, self._settings(trial.candidate, share), self._count(share), 1, self._done
        )

    def _left(self, candidate: Candidate) -> float:
        """Seconds, without those that it will take to ship this candidate or the best."""
        shipped = [candidate, *([self.best.candidate] if self.best else [])]
        return self._end - monotonic() - max(map(self._costs.to_ship, shipped))

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """A first download must not decide which model one gets."""
        started = monotonic()
        try:
            yield
        finally:
            self._end += monotonic() - started


def class_counts(domains: Sequence[Domain]) -> np.ndarray:
    """Domains × classes."""
    classes = class_union(domains)
    return np.stack([np.bincount(domain.labels_among(classes), minlength=len(classes)) for domain in domains])


def _has_rare_classes(domains: Sequence[Domain]) -> bool:
    counts = class_counts(domains).sum(0)
    return bool(counts.max() > _RARE * counts.min())
