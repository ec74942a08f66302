"""The papers' printed values, and when one may be set beside a measured one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd
import yaml

from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.places import PUBLISHED_DIR
from dgbench.reports.cells import PUBLISHED, Cell, Notes, values_of, with_runs
from dgbench.reports.names import shipped_names
from dgbench.reports.records import as_text, comparable, counted
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import View
from dgbench.runs.record import Record
from dgbench.runs.selection_rules import DOMAINBED_RULES, Oracle

_PAPERS_WEIGHTS = "tv_in1k"
#: Overrides that change nothing of a recipe, or whose effect is checked in the record itself, or stated in a note.
_HARMLESS = """method dataset backbone recipe budget target holdout seed draw device rerun data_root cache_dir runs_dir
    dataset.path backbone.weights eval.oracle precision"""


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

    def points(self) -> pd.DataFrame:
        """The values that a run can be set beside, as `published`, after the settings that each stands for."""
        if self.columns is None:
            return pd.DataFrame()
        values = self.grid().melt(list(self.keys), var_name="heading", value_name="printed")
        keys = {key: _parsed(values[name]) for name, key in self.keys.items() if key}
        settings = {"metric": "accuracy", **self.fixed, **keys, self.columns: values.heading}
        return pd.DataFrame(settings | {"published": values.printed.map(float)}, dtype=object)

    def sheet(self) -> Sheet:
        grid, leading = self.grid(), len(self.keys)
        lines = [Line(" ".join(row[:leading]), [Entry(text) for text in row[leading:]]) for row in grid.to_numpy()]
        header = [" ".join(self.keys), *grid.columns[leading:]]
        caption = f"As printed in {self.citation}. Not measured by dgbench."
        title = f"Published: {self.title} ({self.subject})"
        names = shipped_names(self.fixed.get("dataset"))
        return Sheet(title, caption, header, lines, list(self.notes), names=names, sentences=f"{title}. {caption}")


def _parsed(texts: pd.Series) -> pd.Series:
    values = {text: yaml.safe_load(text) for text in texts.unique()}
    return pd.Series([values[text] for text in texts], dtype=object)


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
    tables = sources_named(view.published) if isinstance(view.published, tuple) else sources().values()
    measured = cells[~cells.is_overall]
    # A gap shows the paper's value too, and is judged by the other runs of its row.
    records = [own or row.records for own, row in zip(measured.records, measured.row, strict=True)]
    measured = measured.assign(records=pd.Series(records, measured.index, dtype=object))
    datasets = {setup.dataset for setup in measured.setup}
    matches = [
        _matches(measured if isinstance(view.published, tuple) else _related(measured, source), source)
        for source in tables
        if source.columns and datasets & source.recipes.keys()
    ]
    if not (matches := [each for each in matches if len(each)]):
        return cells
    found = pd.concat(matches).sort_values("departures", key=lambda each: each.map(len), kind="stable")
    found = found[~found.index.duplicated()].sort_index()
    is_like_the_papers = found.departures.map(len) == 0
    found["difference_from_published"] = (found["mean"] - found.published).where(is_like_the_papers)
    for cell in found.itertuples():
        _add_note(cell, view, notes)
    for table in found.table[found.difference_from_published.notna()].unique():
        notes[table].append(_how_trained(cells[cells.table == table]))
    return cells.join(found.assign(departures=found.departures.map("; ".join))[PUBLISHED])


def _related(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Those of its recipe and network that train on all the other domains, at any budget."""
    backbone = None if "backbone" in source.keys.values() else source.setup.get("backbone", "resnet18")
    is_related = [
        row.setup.recipe.removesuffix("_released") == source.recipes.get(row.setup.dataset)
        and backbone in (None, row.setup.backbone)
        and not (row.setting("sources") and source.fixed.get("dataset") != "reid")
        for row in cells.row
    ]
    return cells.loc[is_related]


def _matches(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The cells that it has a value for, with that value and their departures from its setup."""
    if cells.empty:
        return cells
    points = source.points()
    keys = list(points.columns.drop("published"))
    if "rule" not in keys:
        cells = cells[~cells.rule.isin(DOMAINBED_RULES)]
    ours = pd.DataFrame({key: values_of(cells, key).map(comparable) for key in keys}, dtype=object)
    if (points.metric == "R1").any():
        ours.loc[ours.metric == "accuracy", "metric"] = "R1"
    theirs = points[keys].map(comparable).astype(object).assign(published=points.published.astype(float))
    found = cells.join(ours.reset_index().merge(theirs, on=keys).set_index("index").published, how="inner")
    # Not a row that is one of a sweep over something else.
    swept = [row.varied.keys() & _changed_keys(runs) for row, runs in zip(found.row, found.records, strict=True)]
    found = found.loc[[each <= set(keys) for each in swept]]
    departures = [_departures(cell, source, keys) for cell in found.itertuples()]
    return found.assign(published_in=source.title, departures=pd.Series(departures, found.index, dtype=object))


def _add_note(cell: Cell, view: View, notes: Notes) -> None:
    note = f"published: as printed in {cell.published_in}"
    note += "." if cell.rule in DOMAINBED_RULES else ", which does not say which epoch it reports."
    if cell.departures:
        note += " No difference is shown, because these runs are not set up as the paper's. "
        note += f"They have {listing(cell.departures, 8)}."
    elif view.rules_share_published:
        note += " In brackets: ours − published."
    notes[cell.table].append(note)


def _how_trained(cells: pd.DataFrame) -> str:
    """The precision and the hardware, and if they differ, the rows that each is for."""
    labels = defaultdict(list)
    for row, record in with_runs(cells)[["row", "records"]].explode("records").to_numpy():
        if record.status == "done":
            labels[_precision_and_hardware(record)].append(row.label)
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


def _departures(cell: Cell, source: Source, keys: Sequence[str]) -> list[str]:
    setup = cell.setup
    papers = {
        "recipe": source.recipes[setup.dataset],
        "budget": "paper",
        "backbone": setup.backbone if "backbone" in keys else "resnet18",
        "weights": _PAPERS_WEIGHTS,
        "split": "official",
        **source.setup,
    }
    departures = [
        f"{key} {getattr(setup, key)} (not {value})" for key, value in papers.items() if getattr(setup, key) != value
    ]
    if any(record.notes for record in cell.records):
        departures.append("other data (see the notes above)")
    for key in sorted(_changed_keys(cell.records) - set(keys)):
        value = cell.row.setting(key)
        departures.append(f"{key} set explicitly" if value is None else f"{key}={as_text(value)} set explicitly")
    fewest = min(record.provenance.get("draws", 1) for record in cell.records)
    if source.draws and fewest != source.draws:
        departures.append(f"{counted(fewest, 'draw')} (not {source.draws})")
    if source.departure:
        departures.append(source.departure)
    if cell.rule == Oracle.name and cell.row.stand_ins:
        departures.append(f"their oracle score at {cell.row.stand_ins}")
    return departures


def _changed_keys(records: Sequence[Record]) -> set[str]:
    """Those that a command set. A record says which of its method's and training's then differ from the recipe's."""
    keys: set[str] = set()
    for record in records:
        given = set(record.provenance["given"])
        if (changed := record.provenance.get("changed")) is not None:
            given = {*changed, *(key for key in given if not key.startswith(("method.", "train.")))}
        keys |= {key for key in given if not key.startswith(("logger", "hydra", "speed"))}
    is_adapted = any("adapt" in record.config for record in records)
    return keys - {*_HARMLESS.split(), "adapt"} | ({"adapt"} if is_adapted else set())
