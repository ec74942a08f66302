"""The papers' printed values, and when one may be set beside a measured one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd
import yaml

from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.places import PUBLISHED_DIR
from dgbench.reports.cells import Cell, Notes, listed, value_of, with_columns
from dgbench.reports.comparison import stand_ins
from dgbench.reports.names import shipped_names
from dgbench.reports.records import as_text, counted
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import View
from dgbench.runs.record import Record
from dgbench.runs.rules import DOMAINBED_RULES, Oracle

_PAPERS_WEIGHTS = "tv_in1k"
#: Overrides that change nothing of a recipe, or whose effect is checked in the record itself, or stated in a note.
_HARMLESS = """method dataset backbone recipe budget target holdout seed draw device rerun data_root cache_dir runs_dir
    dataset.path backbone.weights eval.oracle precision --config-dir"""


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
    #: Where its setup is not the style papers'.
    setup: dict[str, str] = field(default_factory=dict)
    #: Of a random search.
    draws: int | None = None

    def grid(self) -> pd.DataFrame:
        """As text, so that each value keeps its printed digits."""
        return pd.read_csv(PUBLISHED_DIR / f"{self.name}.csv", dtype=str)

    def points(self) -> Iterator[tuple[dict[str, Any], float]]:
        """The values that a run can be set beside, each with the settings that it stands for."""
        if self.columns is None:
            return
        grid = self.grid()
        rows = [{key: yaml.safe_load(row[name]) for name, key in self.keys.items() if key} for row in listed(grid)]
        for column in grid.columns[len(self.keys) :]:
            for keys, value in zip(rows, grid[column], strict=True):
                yield {"metric": "accuracy", **self.fixed, **keys, self.columns: column}, float(value)

    def sheet(self) -> Sheet:
        grid, leading = self.grid(), len(self.keys)
        lines = [Line(" ".join(row[:leading]), [Entry(text) for text in row[leading:]]) for row in grid.to_numpy()]
        header = [" ".join(self.keys), *grid.columns[leading:]]
        caption = f"As printed in {self.citation}. Not measured by dgbench."
        title = f"Published: {self.title} ({self.subject})"
        names = shipped_names(self.fixed.get("dataset"))
        return Sheet(title, caption, header, lines, list(self.notes), names=names, sentences=f"{title}. {caption}")


@cache
def sources() -> dict[str, Source]:
    index = yaml.safe_load((PUBLISHED_DIR / "index.yaml").read_text())
    return {name: Source(name, **index["papers"][each.pop("paper")], **each) for name, each in index["tables"].items()}


def sources_named(names: Sequence[str]) -> list[Source]:
    if unknown := [name for name in names if name not in sources()]:
        raise UserError(f"There is no published table {unknown[0]}. {suggest(unknown[0], sources())}")
    return [sources()[name] for name in names]


def with_published(cells: pd.DataFrame, view: View, notes: Notes) -> pd.DataFrame:
    """Adds the printed value that departs least from each cell: published, published_in and departures; and where
    nothing departs, difference_from_published.
    """
    points, found = defaultdict(list), {}
    for source in sources_named(view.published) if isinstance(view.published, tuple) else sources().values():
        for keys, value in source.points():
            points[keys["dataset"], keys["method"], keys["target"]].append((source, keys, value))
    for cell in listed(cells[cells.records.map(bool)]):
        matching = [
            (_departures(cell, source, keys), source.title, value)
            for source, keys, value in points[value_of(cell, "dataset"), cell["row"].method, cell["target"]]
            if _describes(keys, cell)
        ]
        if not matching:
            continue
        departures, title, value = min(matching, key=lambda each: len(each[0]))
        found[cell["index"]] = {"published": value, "published_in": title, "departures": "; ".join(departures)}
        is_vague = cell["rule"] not in DOMAINBED_RULES
        note = f"published: as printed in {title}" + (
            ", which does not say which epoch it reports." if is_vague else "."
        )
        if departures:
            note += " No difference is shown, because these runs are not set up as the paper's. "
            note += f"They have {listing(departures, 8)}."
        elif cell["mean"] is not None:
            found[cell["index"]]["difference_from_published"] = cell["mean"] - value
            if view.has_published_column:
                note += " In brackets: ours − published."
        notes[cell["table"]].append(note)
    compared = [index for index, each in found.items() if "difference_from_published" in each]
    for table in cells.loc[compared, "table"].unique():
        notes[table].append(_how_trained(listed(cells[cells.table == table])))
    return with_columns(cells, found)


def _how_trained(cells: Sequence[Cell]) -> str:
    """The precision and the hardware, and if they differ, the rows that each is for."""
    labels = defaultdict(list)
    for cell in cells:
        for record in cell["records"]:
            if record.status == "done":
                labels[_precision_and_hardware(record)].append(cell["row"].label)
    if len(labels) == 1:
        return f"Trained {next(iter(labels))}."
    return f"Trained {'; '.join(f'{way} ({listing(dict.fromkeys(own))})' for way, own in labels.items())}."


def _precision_and_hardware(record: Record) -> str:
    precision = record.config["precision"]
    machines = record.provenance.get("machines") or [record.provenance.get("hardware", {})]
    if precision == "fp32" and any(each.get("tf32_convolutions") for each in machines):
        precision += " with TF32 convolutions"
    names = dict.fromkeys(each.get("name", "unrecorded hardware") for each in machines)
    return f"in {precision} on {' and '.join(names)}"


def _describes(keys: dict[str, Any], cell: Cell) -> bool:
    """Not so a row that is one of a sweep over something else."""
    ours = {key: value_of(cell, key) for key in keys}
    if keys["metric"] == "R1" and ours["metric"] == "accuracy":
        ours["metric"] = "R1"
    if cell["rule"] in DOMAINBED_RULES and "rule" not in keys:
        return False
    return ours == keys and (cell["row"].varied.keys() & _changed_keys(cell)) <= keys.keys()


def _departures(cell: Cell, source: Source, keys: dict[str, Any]) -> list[str]:
    setup = cell["row"].setup
    papers = {
        "recipe": source.recipes[setup.dataset],
        "budget": "paper",
        "backbone": keys.get("backbone", "resnet18"),
        "weights": _PAPERS_WEIGHTS,
        "split": "official",
        **source.setup,
    }
    departures = [
        f"{key} {getattr(setup, key)} (not {value})" for key, value in papers.items() if getattr(setup, key) != value
    ]
    if any(record.notes for record in cell["records"]):
        departures.append("other data (see the notes above)")
    for key in sorted(_changed_keys(cell) - keys.keys()):
        value = value_of(cell, key)
        departures.append(f"{key} set explicitly" if value is None else f"{key}={as_text(value)} set explicitly")
    fewest = min(record.provenance.get("draws", 1) for record in cell["records"])
    if source.draws and fewest != source.draws:
        departures.append(f"{counted(fewest, 'draw')} (not {source.draws})")
    if source.departure:
        departures.append(source.departure)
    if cell["rule"] == Oracle.name and stand_ins(cell["row"]):
        departures.append(f"their oracle score at {stand_ins(cell['row'])}")
    return departures


def _changed_keys(cell: Cell) -> set[str]:
    """Those that a command set. A record says which of its method's and training's then differ from the recipe's."""
    keys: set[str] = set()
    for record in cell["records"]:
        given = {each.lstrip("+~").partition("=")[0] for each in record.provenance.get("overrides", [])}
        if (changed := record.provenance.get("changed")) is not None:
            given = {*changed, *(key for key in given if not key.startswith(("method.", "train.")))}
        keys |= {key for key in given if not key.startswith(("logger", "hydra", "speed"))}
    is_adapted = any("adapt" in record.config for record in cell["records"])
    return keys - {*_HARMLESS.split(), "adapt"} | ({"adapt"} if is_adapted else set())
