"""Several labels for an image, each there or not. The answers are one logit for each."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from dgbench.common.errors import UserError, caution, listing
from dgbench.common.settings import DatasetSettings
from dgbench.data.annotations import Cells, Numbers
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices, Mask
from dgbench.data.names import as_typed, name_key, not_among, spelling
from dgbench.data.readers.labels import is_missing, looks_missing
from dgbench.data.readers.tables import NULL
from dgbench.data.table import Domain, without_straddling
from dgbench.runs.record import Metrics
from dgbench.tasks.base import Answers, Facts, Split, Task, mean_over_known
from dgbench.tasks.metrics import area_under_curve

if TYPE_CHECKING:
    from torch import Tensor

#: A cell's `name_key` → what it says.
_MARKS = {
    **dict.fromkeys(["1", "1,0", "true", "yes", "y", "x", "✓", "✔"], "yes"),
    **dict.fromkeys(["0", "0,0", "false", "no", "n"], "no"),
    **dict.fromkeys(["-1", "-1,0"], "uncertain"),
}
_READ_AS = {"positive": 1.0, "negative": 0.0, "ignore": np.nan}
#: As Python, NumPy and JSON write a list, and one of its items.
_LIST, _ITEM = re.compile(r"[\[({](.*)[\])}]", re.DOTALL), re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s]+)""")


class MultiLabel(Task):
    title = "multi-label classification"
    label_kind = "row"
    label_column = "label"
    label_keys = ("label_separator", "blanks", "uncertain")

    # Labels

    def read_labels(self, domains: Sequence[Domain], settings: DatasetSettings, cache_dir: Path) -> list[Domain]:
        tables = [self.cells(domain) for domain in domains]
        marks = _marks({text for cells in tables for text in cells.texts.flat}, settings.options.get("missing"))
        odd, are_ticks = [text for text in marks if not marks[text]], {"yes", "no"} <= set(marks.values())
        if len(tables[0].names) == 1 and (settings.label_separator or len(odd) > are_ticks):
            lists = _lists(marks, settings)
            return [replace(domain, annotations=_from_lists(self.cells(domain), lists)) for domain in domains]
        if settings.label_separator:
            raise UserError("dataset.label_separator is for one column, but dataset.columns.label names several.")
        for domain, cells in zip(domains, tables, strict=True):
            for row, column in np.argwhere(np.isin(cells.texts, odd))[:1]:
                raise UserError(
                    f"{domain.images.name(row)}: {cells.names[column]} is {cells.texts[row, column]!r}, but a label's "
                    "column holds 1, 0, -1 or nothing. Correct it, or name it in dataset.missing. A column that lists "
                    "labels needs dataset.label_separator."
                )
        meanings = _meanings(set(marks.values()), settings)
        number = np.vectorize(lambda text: meanings[marks[text]], otypes=[float])
        return [
            replace(domain, annotations=Numbers(cells.names, number(cells.texts)))
            for domain, cells in zip(domains, tables, strict=True)
        ]

    def classes(self, sources: Sequence[Domain]) -> list[str]:
        """A label that no training image has gets no output, since its probability would be made up."""
        found: dict[str, str] = {}
        for domain in without_straddling(sources):
            own = domain.numbers
            found |= {name_key(name): name for name, is_there in _by_name(own, domain.train) if is_there}
        order = dict.fromkeys(name_key(name) for domain in sources for name in domain.numbers.names)
        return [as_typed(found[key]) for key in order if key in found]

    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:
        names = listing(domain.name for domain in domains)
        if not classes:
            raise UserError(f"No training image of {names} has any label. Check dataset.columns.label.")
        if all(np.isnan(domain.numbers.among(classes).values).all() for domain in domains):
            raise UserError(f"{names} says nothing of the labels {listing(classes)}. Check dataset.columns.label.")

    def check_training(
        self, train: ImageSet, scored: Mapping[str, ImageSet], names: Sequence[str], is_whole: bool
    ) -> None:
        for what, images in scored.items():
            parts = (
                {"": images} if what == "validation" else {f" of {n}": images.take(own) for n, own in images.parts()}
            )
            for where, own in parts.items():
                if lacking := [n for n, truth in zip(names, own.annotations().T, strict=True) if not _has_both(truth)]:
                    threshold = " Its threshold is a probability of 0.5." if what == "validation" else ""
                    caution(
                        f"The {what} images{where} all have, or all lack, the label {listing(lacking, 10)}. "
                        f"Such a label is left out of their scores.{threshold}"
                    )

    def say_what_is_unscored(self, classes: Sequence[str], domains: Sequence[Domain]) -> None:
        names = list({name_key(name): name for domain in domains for name in domain.numbers.names}.values())
        if unknown := not_among(names, classes):
            caution(f"No training image has the label {listing(unknown, 10)}, so it is neither predicted nor scored.")

    def facts_of_sources(self, sources: Sequence[Domain]) -> Facts:
        return {"labels": self.classes(sources)}

    # Loss

    def image_losses(
        self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        wanted = labels.nan_to_num() * (1 - smoothing) + smoothing / 2
        losses = binary_cross_entropy_with_logits(logits, wanted.to(logits.dtype), reduction="none")
        return mean_over_known(losses, ~labels.isnan())

    # Metrics

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        """Logits are ranked, since large ones all give a probability of 1."""
        truth, thresholds = images.annotations(), self.facts.get("thresholds")
        means, by_label = {}, {}
        for name in names or ("auroc", "mAP", "macro_f1"):
            for place, label in enumerate(self.facts["labels"]):
                known = ~np.isnan(truth[:, place])
                logits, is_there, score = answers[known, place], truth[known, place] == 1, None
                if _has_both(truth[:, place]) and name != "macro_f1":
                    score = 100 * (area_under_curve if name == "auroc" else _average_precision)(logits, is_there)
                elif _has_both(truth[:, place]) and thresholds:
                    said = logits >= thresholds[place]
                    score = 200 * float((said & is_there).sum() / (said.sum() + is_there.sum()))
                by_label[f"{name}/{label}"] = score
            scores = [score for key, score in by_label.items() if key.startswith(f"{name}/") and score is not None]
            means[name] = fmean(scores) if scores else None
        return means if names else means | by_label

    def loss(self, answers: Answers, images: ImageSet) -> float:
        truth = images.annotations()
        known = ~np.isnan(truth)
        return float(np.logaddexp(0, (1 - 2 * truth[known]) * answers[known]).sum() / max(1, known.sum()))

    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        return 50, "guessing"

    def facts_of_validation(self, answers: Answers, images: ImageSet) -> Facts:
        return {"thresholds": list(map(_best_threshold, answers.T, images.annotations().T))}

    # Predictions

    def columns(self, classes: Sequence[str]) -> list[str]:
        return ["prediction", *(f"p({name})" for name in classes)]

    def row(self, answer: Answers, classes: Sequence[str]) -> list[str]:
        return [_joined(classes, answer >= self._thresholds), *(f"{each:.6g}" for each in _probabilities(answer))]

    def verdict(self, answer: Answers, label: Any, names: Sequence[str]) -> dict[str, str]:
        is_right = ((answer >= self._thresholds) == label) | np.isnan(label)
        cells = dict(zip(self.columns(names), self.row(answer, names), strict=True))
        return {"label": _joined(names, label == 1), "correct": "yes" if is_right.all() else "no"} | cells

    def exported(self, classes: Sequence[str]) -> dict[str, Any]:
        probabilities = _probabilities(self._thresholds).tolist()
        return {"classes": list(classes), "thresholds": probabilities, "logit_thresholds": self._thresholds.tolist()}

    @property
    def _thresholds(self) -> np.ndarray:
        """As logits."""
        return np.array(self.facts.get("thresholds") or [0.0] * len(self.facts["labels"]))


def _marks(texts: Collection[str], missing: Sequence[str] | None) -> dict[str, str | None]:
    """Beside empty cells, NA says that nobody looked. Without any, it may be how a program wrote them."""
    listed, is_blank = set(map(spelling, missing or ())), {"", NULL}.__contains__
    not_available = "unknown" if any(map(is_blank, texts)) else "blank"

    def mark(text: str) -> str | None:
        if spelling(text) in listed:
            return "unknown"
        return "blank" if is_blank(text) else not_available if is_missing(text) else _MARKS.get(name_key(text))

    return {text: mark(text) for text in texts}


def _meanings(marks: set[str | None], settings: DatasetSettings) -> dict[str | None, float]:
    """Where a table has only one mark beside yes, that is its no."""
    meanings: dict[str | None, float] = {"yes": 1.0, "no": 0.0, "unknown": np.nan}
    given, open_keys = {"blank": settings.blanks, "uncertain": settings.uncertain}, []
    for mark, key in (("blank", "dataset.blanks"), ("uncertain", "dataset.uncertain")):
        meanings[mark] = _READ_AS[given[mark] or "negative"]
        if mark in marks and not given[mark] and len(marks - {"yes", "unknown"}) > 1:
            open_keys.append((key, "a blank or NA" if mark == "blank" else "-1"))
    if open_keys:
        raise UserError(
            f"In the labels' columns, {' or '.join(what for _, what in open_keys)} may mean no, or that it is not "
            f"known. For no, add {' '.join(f'{key}=negative' for key, _ in open_keys)}. To leave such a cell out of "
            "that label's loss and score, write ignore in place of negative."
        )
    return meanings


def _separator(texts: Iterable[str]) -> str:
    """Lists from Parquet and JSON come joined by |, which no name holds. A comma or a space may be part of one."""
    texts = sorted(text for text in texts if not _LIST.fullmatch(text))
    if any("|" in text for text in texts):
        return "|"
    for separator in ";,+/&\n ":
        if found := next((text for text in texts if separator in text), None):
            raise UserError(
                f"{found!r} may be one label, or several. Say what stands between two, as in "
                f"""{shlex.quote(f'dataset.label_separator="{separator}"')}."""
            )
    return "|"


def _lists(marks: Mapping[str, str | None], settings: DatasetSettings) -> dict[str, list[str] | None]:
    """The labels in each cell of one column, or None if they are not known. An empty cell has none."""
    texts = [text for text, mark in marks.items() if mark not in ("blank", "unknown")]
    separator = settings.label_separator or _separator(texts)
    lists: dict[str, list[str] | None] = {}
    for text in texts:
        listed = _LIST.fullmatch(text)
        parts = ["".join(each) for each in _ITEM.findall(listed[1])] if listed else text.split(separator)
        lists[text] = [each.strip() for each in parts if each.strip()]
    if all(own and len(own) > 1 and set(map(spelling, own)) <= {"0", "1"} for own in lists.values()) and lists:
        raise UserError(
            f"{texts[0]!r} names no labels. Give each label a column, and list those in dataset.columns.label."
        )
    if doubted := [text for text in texts if looks_missing(text) and "missing" not in settings.options]:
        raise UserError(
            f"{doubted[0]!r} may be a label, or mean that the labels are not known. For that, add "
            f"""{shlex.quote(f'dataset.missing=["{doubted[0]}"]')}. To keep it, add 'dataset.missing=[]'."""
        )
    if not settings.blanks and (
        written := [text for text in marks if marks[text] == "blank" and text not in ("", NULL)]
    ):
        raise UserError(
            f"{written[0]} may mean no label, or that the labels are not known. Add dataset.blanks=negative or ignore."
        )
    is_known = {text: mark == "blank" and settings.blanks != "ignore" for text, mark in marks.items()}
    return {text: [] if is_known[text] else None for text in marks} | lists


def _from_lists(cells: Cells, lists: Mapping[str, list[str] | None]) -> Numbers:
    rows = [lists[text] for text in cells.texts[:, 0]]
    names = {name_key(name): name for name in sorted({name for row in rows for name in row or ()}, reverse=True)}
    places = {key: place for place, key in enumerate(sorted(names))}
    values = np.zeros((len(rows), len(places)))
    for place, row in enumerate(rows):
        values[place, [places[name_key(name)] for name in row or ()]] = 1
    otherwise = np.array([np.nan if row is None else 0 for row in rows])
    return Numbers(tuple(names[key] for key in places), values + otherwise[:, None], otherwise)


def _by_name(labels: Numbers, rows: Indices) -> Iterable[tuple[str, bool]]:
    """Whether any of these images has it."""
    return zip(labels.names, (labels.values[rows] == 1).any(0), strict=True)


def _has_both(truth: np.ndarray) -> bool:
    return bool((truth == 0).any() and (truth == 1).any())


def _at_each_cut(logits: np.ndarray, is_there: Mask) -> tuple[np.ndarray, Indices, Indices]:
    """The different logits from the highest down. For each, the images that reach it, and the positives among those."""
    cuts, places = np.unique(-logits.astype(float), return_inverse=True)
    return -cuts, np.bincount(places).cumsum(), np.bincount(places[is_there], minlength=len(cuts)).cumsum()


def _average_precision(logits: np.ndarray, is_there: Mask) -> float:
    _, said, hits = _at_each_cut(logits, is_there)
    return float((np.diff(hits, prepend=0) * hits / said).sum() / hits[-1])


def _best_threshold(logits: np.ndarray, truth: np.ndarray) -> float:
    """That with the highest F1, halfway to the next logit below."""
    if not _has_both(truth):
        return 0.0
    known = ~np.isnan(truth)
    cuts, said, hits = _at_each_cut(logits[known], truth[known] == 1)
    best = int((hits / (said + hits[-1])).argmax())
    return float(cuts[best : best + 2].mean())


def _probabilities(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(float)))


def _joined(names: Sequence[str], chosen: Mask) -> str:
    return "|".join(name for name, is_chosen in zip(names, chosen, strict=True) if is_chosen)
