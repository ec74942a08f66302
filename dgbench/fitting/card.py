"""card.html: one page on a fitted model, for a colleague who was not there."""

import io
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment

from dgbench.common.console import duration
from dgbench.common.files import write_atomically
from dgbench.common.text import data_url
from dgbench.data.images import Images
from dgbench.data.names import readable
from dgbench.data.table import class_union
from dgbench.fitting.promise import COVERAGE
from dgbench.fitting.request import FitRecord
from dgbench.fitting.search import Search, Trial, class_counts

_MOST_CONFUSIONS, _IMAGES_PER_CONFUSION, _THUMBNAIL = 6, 7, (112, 112)
#: With more, a table has the domains' totals alone.
_MOST_COLUMNS = 14
#: In points: a range that is wider says nothing.
_WIDEST_OF_USE = 80


class _Mistake(NamedTuple):
    confidence: float
    domain: str
    name: str
    images: Images


def in_a_sentence(record: FitRecord) -> str:
    metric, unit = record.metric.replace("_", " "), "%" if record.in_percent else ""
    expected, low, high = (_number(each, record.in_percent) for each in (record.expected, record.low, record.high))
    if record.covers_new_domains:
        spread = f"At {COVERAGE:.0%} of sites it should lie between {low} and {high}{unit}."
        if record.in_percent and record.high - record.low > _WIDEST_OF_USE:
            spread = f"Your sites are too few and too unlike to narrow its range, which is {low} to {high}{unit}."
        return f"{record.chosen}: expect {expected}{unit} {metric} at a new site. {spread}"
    return (
        f"{record.chosen}: expect {expected}{unit} {metric} ({low} to {high}{unit}) on more images like these. "
        "They are of one domain, so this says nothing of a new site."
    )


def write_card(record: FitRecord, search: Search, file: Path) -> None:
    best = search.best
    assert best is not None
    assert best.final is not None
    settings, task = best.final.settings, search.task
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"score": lambda value: _number(value, record.in_percent), "duration": duration}
    page = environment.from_string(Path(__file__).with_name("card.html").read_text(encoding="utf-8")).render(
        fit=record,
        sentence=in_a_sentence(record),
        coverage=round(100 * COVERAGE),
        sizes={domain.name: len(domain.labels) for domain in search.domains},
        is_scored_on_more=best.on_more is not None,
        has_test_images=any(len(each.train) + len(each.val) < len(each.labels) for each in search.domains),
        trained=best.final.stored_record().counts["train"],
        warnings=list(
            dict.fromkeys(each for own in (*best.records, best.final.stored_record()) for each in own.warnings)
        ),
        pretraining=search.catalogue.pretraining(best.candidate),
        settings=settings,
        value_range=best.final.data.settings.value_range,
        names_one_class=task.names_one_class,
        label_kind=task.label_kind,
        output_name=task.output_name,
        notes=task.notes(),
        overlays={
            ", ".join(each.targets): data_url(each.illustration.read_bytes(), "jpeg")
            for each in best.largest.records
            if each.illustration
        },
        most_columns=_MOST_COLUMNS,
        **(_of_classes(search, best) if task.names_one_class else {}),
    )
    write_atomically(file, page.encode(errors="replace"))


def _of_classes(search: Search, best: Trial) -> dict[str, Any]:
    classes, counts = class_union(search.domains), class_counts(search.domains)
    mistakes, totals = _mistakes(best.largest)
    commonest = sorted(mistakes, key=lambda pair: -len(mistakes[pair]))[:_MOST_CONFUSIONS]
    return {
        "classes": classes,
        "class_counts": dict(zip((domain.name for domain in search.domains), counts.tolist(), strict=True)),
        "lonely": [name for name, own in zip(classes, counts.T, strict=True) if np.count_nonzero(own) == 1],
        "confusions": [
            {
                "label": label,
                "said": said,
                "count": len(mistakes[label, said]),
                "total": totals[label],
                "images": [
                    _shown(each)
                    for each in sorted(mistakes[label, said], key=lambda each: -each.confidence)[:_IMAGES_PER_CONFUSION]
                ],
            }
            for label, said in commonest
        ],
    }


def _mistakes(trial: Trial) -> tuple[dict[tuple[str, str], list[_Mistake]], Counter[str]]:
    """By the true class and the one that was named; and each class's held-out images."""
    mistakes: dict[tuple[str, str], list[_Mistake]] = defaultdict(list)
    totals: Counter[str] = Counter()
    for run in trial.runs:
        with np.load(run.folder.record(run.score_id).with_name("predictions.npz")) as file:
            names = file["class_names"].tolist()
            columns = [
                file[key].tolist()
                for key in ("images", "domains", "labels", "source_val_predictions", "source_val_confidence")
            ]
        for image, place, label, said, confidence in zip(*columns, strict=True):
            totals[names[label]] += 1
            if said != label:
                domain = run.data.domains[run.targets[place]]
                mistakes[names[label], names[said]].append(_Mistake(confidence, domain.name, image, domain.images))
    return mistakes, totals


def _shown(mistake: _Mistake) -> dict[str, str]:
    images, buffer = mistake.images, io.BytesIO()
    picture = images.open(next(index for index in range(len(images)) if images.name(index) == mistake.name))
    picture.thumbnail(_THUMBNAIL)
    picture.save(buffer, "JPEG", quality=85)
    return {
        "url": data_url(buffer.getvalue(), "jpeg"),
        "domain": mistake.domain,
        "name": readable(mistake.name).rpartition("/")[2],
    }


def _number(value: float, in_percent: bool) -> str:
    return f"{value:.1f}" if in_percent else f"{value:.4g}"
