"""The papers' printed values, and when one may be set beside a measured one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from dgbench.errors import UserError, listing, suggest
from dgbench.reports.facts import Fact, Printed
from dgbench.reports.labels import as_text
from dgbench.reports.sheet import Entry, Line, Sheet

_PACKAGE = Path(__file__).resolve().parents[1]
#: The wheel holds them inside the package; a checkout holds them with its results.
FOLDER = _PACKAGE / "published" if (_PACKAGE / "published").is_dir() else _PACKAGE.parent / "results" / "published"

_PAPERS_WEIGHTS = "tv_in1k"
#: Overrides that change nothing of a recipe, or whose effect is checked in the record itself.
_HARMLESS = """method dataset backbone recipe budget target holdout seed device rerun data_root cache_dir runs_dir
    dataset.path backbone.weights eval.oracle --config-dir"""


@dataclass(frozen=True)
class Source:
    name: str
    title: str
    subject: str
    citation: str
    recipes: dict[str, str]
    keys: dict[str, str | None] = field(default_factory=lambda: {"method": "method"})
    columns: str | None = "target"
    fixed: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    departure: str | None = None

    def grid(self) -> pd.DataFrame:
        """As text, so that each value keeps its printed digits."""
        return pd.read_csv(FOLDER / f"{self.name}.csv", dtype=str)

    def points(self) -> Iterator[tuple[dict[str, Any], float]]:
        for line in self.grid().melt(list(self.keys), var_name="column").to_dict("records"):
            keys = {key: yaml.safe_load(line[name]) for name, key in self.keys.items() if key}
            column = {self.columns: line["column"]} if self.columns else {}
            yield {"metric": "accuracy", **self.fixed, **keys, **column}, float(line["value"])

    def sheet(self) -> Sheet:
        grid, leading = self.grid(), len(self.keys)
        lines = [Line(" ".join(row[:leading]), [Entry(text) for text in row[leading:]]) for row in grid.to_numpy()]
        header = [" ".join(self.keys), *grid.columns[leading:]]
        caption = f"As printed in {self.citation}. Not measured by dgbench."
        return Sheet(f"Published: {self.title} ({self.subject})", caption, header, lines, list(self.notes))


@cache
def sources() -> dict[str, Source]:
    index = yaml.safe_load((FOLDER / "index.yaml").read_text())
    return {name: Source(name, **index["papers"][each.pop("paper")], **each) for name, each in index["tables"].items()}


def sources_named(names: Sequence[str]) -> list[Source]:
    for name in set(names) - sources().keys():
        raise UserError(f"There is no published table {name}. {suggest(name, sources())}")
    return [sources()[name] for name in names]


def set_beside(facts: Sequence[Fact], wanted: Sequence[Source]) -> None:
    """Give each fact the printed value that departs least from it, and its table a note."""
    points = defaultdict(list)
    for source in (each for each in wanted if each.columns):
        for keys, value in source.points():
            points[keys["dataset"], keys["method"], keys["target"]].append((source, keys, value))
    for fact in (each for each in facts if each.cell and each.cell.records and len(each.place) == 1):
        matching = [
            Printed(value, source.title, _departures(fact, source, keys))
            for source, keys, value in points.get((fact["dataset"], fact["method"], fact["target"]), ())
            if _describes(keys, fact)
        ]
        if matching:
            fact.printed = printed = min(matching, key=lambda each: len(each.departures))
            why = f" No difference is shown, because these runs have {listing(printed.departures, 8)}."
            note = f"published: as printed in {printed.source}, which does not say which epoch it reports."
            fact.table.notes.append(note + why * bool(printed.departures))


def _describes(keys: dict[str, Any], fact: Fact) -> bool:
    """Not so a row that is one of a sweep over something else."""
    same = all(
        fact[key] == value or (key, value, fact[key]) == ("metric", "R1", "accuracy") for key, value in keys.items()
    )
    return same and (fact.row.varied.keys() & _changed_keys(fact)) <= keys.keys()


def _departures(fact: Fact, source: Source, keys: dict[str, Any]) -> tuple[str, ...]:
    setup, records = fact.table.setup, fact.cell.records if fact.cell else []
    papers = {
        "recipe": source.recipes[setup.dataset],
        "budget": "paper",
        "backbone": keys.get("backbone", "resnet18"),
        "weights": _PAPERS_WEIGHTS,
        "split": "official",
    }
    departures = [
        f"{key} {getattr(setup, key)} (not {value})" for key, value in papers.items() if getattr(setup, key) != value
    ]
    if any(record.notes for record in records):
        departures.append("what the notes above say")
    for key in sorted(_changed_keys(fact) - keys.keys()):
        departures.append(f"{key}{'' if fact[key] is None else f'={as_text(fact[key])}'} set explicitly")
    return (*departures, *filter(None, [source.departure]))


def _changed_keys(fact: Fact) -> set[str]:
    """Those that a command set. A record says which of its method's and training's then differ from the recipe's."""
    keys: set[str] = set()
    for record in fact.cell.records if fact.cell else ():
        given = {each.lstrip("+~").partition("=")[0] for each in record.provenance.get("overrides", [])}
        if (changed := record.provenance.get("changed")) is not None:
            given = {*changed, *(key for key in given if not key.startswith(("method.", "train.")))}
        keys |= {key for key in given if not key.startswith(("logger", "hydra", "speed"))}
    return keys - set(_HARMLESS.split())
