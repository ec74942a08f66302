"""One or several numbers for an image. The network learns them standardised, and answers in their own units."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from dgbench.common.errors import UserError, caution, listing
from dgbench.common.settings import DatasetSettings
from dgbench.data.annotations import Numbers
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.data.names import spelling
from dgbench.data.readers.labels import is_missing
from dgbench.data.table import Domain, without_straddling
from dgbench.runs.record import Metrics
from dgbench.tasks.base import Answers, Facts, Split, Task, mean_over_known

if TYPE_CHECKING:
    from torch import Tensor

    from dgbench.methods import Method

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
#: 1,234 is either of two numbers.
_LIKE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_LIKE_A_MARK = re.compile(r"-(1|9+)([.,]0*)?")


class Regression(Task):
    title = "regression"
    output_name = "values"
    label_kind = "row"
    label_column = "label"

    # Labels

    def read_labels(self, domains: Sequence[Domain], settings: DatasetSettings, cache_dir: Path) -> list[Domain]:
        tables, missing = [self.cells(domain) for domain in domains], settings.options.get("missing")
        columns = []
        for place, title in enumerate(tables[0].names):
            images = {
                text: domain.images.name(row)
                for domain, cells in zip(domains, tables, strict=True)
                for row, text in enumerate(cells.texts[:, place])
            }
            columns.append(_numbers_in(images, title, missing))
        read = []
        for domain, cells in zip(domains, tables, strict=True):
            values = np.array(
                [[numbers[text] for numbers, text in zip(columns, row, strict=True)] for row in cells.texts]
            )
            if not len(kept := np.flatnonzero(~np.isnan(values).all(1))):
                raise UserError(f"No image of {domain.name} has a value. Fill them in, or set dataset.domains.")
            if len(kept) < len(values):
                caution(
                    f"Left out, since they have no value: {len(values) - len(kept):,} of the images of {domain.name}."
                )
            read.append(replace(domain, annotations=Numbers(cells.names, values)).among(kept))
        return read

    def classes(self, sources: Sequence[Domain]) -> list[str]:
        return list(sources[0].numbers.names)

    def label_names(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> list[str]:
        """Several targets are matched by name. A single one may be called anything."""
        return self.classes(domains) if domains and len(classes) == 1 == len(self.classes(domains)) else list(classes)

    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:
        names = self.label_names(classes, domains, split)
        if all(np.isnan(domain.numbers.among(names).values).all() for domain in domains):
            where = listing(domain.name for domain in domains)
            raise UserError(f"{where} has no value of {listing(classes)}. Check dataset.columns.label.")

    def facts_of_sources(self, sources: Sequence[Domain]) -> Facts:
        names = self.classes(sources)
        values = np.concatenate([each.numbers.values[each.train] for each in without_straddling(sources)])
        if absent := [name for name, own in zip(names, values.T, strict=True) if np.isnan(own).all()]:
            raise UserError(f"No training image has a value of {absent[0]}. Leave it out of dataset.columns.label.")
        deviations = np.where(np.nanmax(values, 0) > np.nanmin(values, 0), np.nanstd(values, 0), 0)
        return {"targets": names, "means": np.nanmean(values, 0).tolist(), "deviations": deviations.tolist()}

    # Head and loss

    def training_labels(self, images: ImageSet, indices: Indices) -> np.ndarray:
        return ((images.take(indices).annotations() - self.facts["means"]) / self._scales).astype(np.float32)

    def image_losses(
        self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """The squared error, under which mixing two images' losses has the gradient of mixing their labels."""
        return mean_over_known((logits - labels.nan_to_num()).square(), ~labels.isnan())

    def output(self, method: "Method", images: "Tensor") -> "Tensor":
        standardised = method(images).float()
        deviations, means = (standardised.new_tensor(self.facts[key]) for key in ("deviations", "means"))
        return standardised * deviations + means

    # Metrics

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        """Of several targets, whose units cannot be added, an error is the mean in deviations of the sources."""
        targets, truth = self.facts["targets"], images.annotations()
        means, by_target = Metrics(), Metrics()
        for name in names or _MEASURES:
            scores = [_measured(name, *pair) for pair in zip(answers.astype(float).T, truth.T, strict=True)]
            scales = self._scales if len(targets) > 1 and name != "pearson_r" else np.ones(len(targets))
            scaled = [score / scale for score, scale in zip(scores, scales, strict=True) if score is not None]
            means[name] = fmean(scaled) if scaled else None
            by_target |= {f"{name}/{target}": score for target, score in zip(targets, scores, strict=True)}
        return means if names or len(targets) == 1 else means | by_target

    def loss(self, answers: Answers, images: ImageSet) -> float:
        return float(np.nanmean(((answers - images.annotations()) / self._scales) ** 2))

    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        means = np.tile(np.array(self.facts["means"], np.float32), (len(images), 1))
        return self.metrics(means, images, ["mae"])["mae"] or 0, "always giving the sources' mean"

    def notes(self) -> list[str]:
        if len(targets := self.facts["targets"]) == 1:
            return []
        return [
            f"With several targets, mae and rmse are means in standard deviations of the sources. "
            f"metric=mae/{targets[0]} is in that target's own unit."
        ]

    # Predictions

    def columns(self, classes: Sequence[str]) -> list[str]:
        return ["prediction"] if len(classes) == 1 else list(classes)

    def row(self, answer: Answers, classes: Sequence[str]) -> list[str]:
        return [f"{value:.7g}" for value in answer]

    def verdict(self, answer: Answers, label: Any, names: Sequence[str]) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        for name, said, true in zip(names, self.row(answer, names), label.tolist(), strict=True):
            ending = f"({name})" if len(names) > 1 else ""
            cells |= {f"label{ending}": "" if np.isnan(true) else true, f"prediction{ending}": said}
        return cells

    @property
    def _scales(self) -> np.ndarray:
        return np.array([deviation or 1.0 for deviation in self.facts["deviations"]])


def _pearson_r(said: np.ndarray, true: np.ndarray) -> float | None:
    return float(np.corrcoef(said, true)[0, 1]) if np.ptp(said) and np.ptp(true) else None


_MEASURES = {
    "mae": lambda said, true: float(np.abs(said - true).mean()),
    "rmse": lambda said, true: float(np.square(said - true).mean() ** 0.5),
    "pearson_r": _pearson_r,
}


def _measured(name: str, said: np.ndarray, true: np.ndarray) -> float | None:
    known = ~np.isnan(true)
    return _MEASURES[name](said[known], true[known]) if known.any() else None


def _numbers_in(images: dict[str, str], title: str, missing: Sequence[str] | None) -> dict[str, float]:
    """Of a column's cells, each with an image that has it. NaN is missing."""

    def error(text: str, problem: str) -> UserError:
        return UserError(f"{images[text]}: {title} is {text!r}, {problem}")

    def as_missing(text: str) -> str:
        return shlex.quote("dataset.missing=[" + ",".join(f'"{each}"' for each in (*(missing or ()), text)) + "]")

    listed = set(map(spelling, missing or ()))  # in which -999.0 is -999
    marks = {text for text in images if is_missing(text) or spelling(text) in listed}
    texts = sorted(images.keys() - marks)
    if odd := next((text for text in texts if not _NUMBER.fullmatch(text)), None):
        raise error(odd, f"which is no plain number. Correct it, or if it means missing, add {as_missing(odd)}.")
    commas = [text for text in texts if "," in text]
    if commas and (all(map(_LIKE_THOUSANDS.fullmatch, commas)) or any("." in text for text in texts)):
        raise error(commas[0], "whose comma may mark decimals or thousands. Save the numbers as 1234.5.")
    numbers = {text: float(text.replace(",", ".").replace("−", "-")) for text in texts}
    if doubted := _point_for_thousands(numbers):
        raise error(doubted, "whose point may mark decimals or thousands. Remove those points, or write 605 as 605.0.")
    if huge := next((text for text, number in numbers.items() if abs(number) > np.finfo(np.float32).max), None):
        raise error(huge, "which is too large. Save the numbers in a larger unit.")
    for text in filter(_LIKE_A_MARK.fullmatch, () if missing == [] else texts):
        others = [number for number in numbers.values() if number != numbers[text]]
        if others and (min(others) >= 0 or min(others) > numbers[text] / 5):
            cure = f"To leave it out, add {as_missing(text)}. To keep it, add 'dataset.missing=[]'."
            raise error(text, f"which may be a value, or mean that it is missing. {cure}")
    return numbers | dict.fromkeys(marks, np.nan)


def _point_for_thousands(numbers: dict[str, float]) -> str | None:
    """One such as 1.280 beside 605, as much of Europe writes 1280. Beside 2 or 1.5, 1.125 is what it seems."""
    pointed = [text for text in numbers if "." in text]
    whole = [abs(number) for text, number in numbers.items() if "." not in text and not _LIKE_A_MARK.fullmatch(text)]
    if not (pointed and all(map(_LIKE_THOUSANDS.fullmatch, pointed)) and 0 < max(whole, default=0) < 1000):
        return None
    # Whatever writes 1.280 for a fraction also writes 605.000.
    is_odd = any(text.endswith("0") for text in pointed) or max(whole) > 2 * max(abs(numbers[text]) for text in pointed)
    return pointed[0] if is_odd else None
