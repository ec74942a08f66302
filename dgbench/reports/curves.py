"""Training loss and validation accuracy by epoch, for each table."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dgbench.reports.facts import Fact
from dgbench.reports.plotting import COLOURS, add_caption, new_figure
from dgbench.reports.tables import Table

#: More would take long to draw, and could not be read.
MAX_TABLES, MAX_TARGETS, MAX_ROWS = 4, 5, 20
_CURVES = {"train_loss": "training loss", "val_accuracy": "validation accuracy, %"}


def learning_curves(facts: Sequence[Fact]) -> tuple[dict[str, Figure], int]:
    """The figures by name, and how many tables were left out."""
    tables = list({fact.table.setup: fact.table for fact in facts}.values())
    figures = {
        f"Learning curves {place + 1}: {each.subject}": _figure(each) for place, each in enumerate(tables[:MAX_TABLES])
    }
    return figures, max(0, len(tables) - MAX_TABLES)


def _figure(table: Table) -> Figure:
    present = [targets for targets in table.columns if any(targets in row.cells for row in table.rows)]
    columns, rows = present[:MAX_TARGETS], table.rows[:MAX_ROWS]
    figure, axes = new_figure(2, len(columns), panel=(max(2.2, 5 / len(columns)), 1.9), sharex="col")
    handles = {}
    for targets, pair in zip(columns, axes.T, strict=True):
        pair[0].set_title(f"{table.setup.column_name(targets)} held out")
        pair[1].set_xlabel("epoch")
        pair[1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for place, row in enumerate(rows):
            histories = (
                [each.history for each in row.cells[targets].records if each.history] if targets in row.cells else []
            )
            epochs = min(map(len, histories), default=0)
            for panel, key in zip(pair, _CURVES if epochs else (), strict=False):
                values = np.array([[line[key] for line in history[:epochs]] for history in histories], float).mean(0)
                style = {"color": COLOURS[place % len(COLOURS)], "ls": "-" if place < len(COLOURS) else "--"}
                (handles[row.label],) = panel.plot(
                    range(1, epochs + 1), values, marker="." * (epochs < 10), lw=1, **style
                )
    for panel, label in zip(axes[:, 0], _CURVES.values(), strict=True):
        panel.set_ylabel(label)
    legend = figure.legend(list(handles.values()), list(handles), loc="outside right upper")
    figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)
    whole = (len(rows), len(columns)) == (len(table.rows), len(present))
    part = "" if whole else f" Only the first {len(rows)} rows and {len(columns)} held-out sets."
    add_caption(figure, f"{table.subject}: {table.setup}. Means over seeds.{part}")
    return figure
