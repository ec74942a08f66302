"""Renders results/tables from the records in results/runs, and copies tables into the pages that quote them."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from dgbench.common.text import csv_text
from dgbench.config.composer import Composer
from dgbench.experiments.definition import experiment_files, load_experiment
from dgbench.experiments.forecast import STATE_FILE
from dgbench.experiments.manifest import NAME, Finder, Manifest, manifests_under
from dgbench.experiments.results import experiment_report
from dgbench.reports.build import Report
from dgbench.reports.figure import save_figure
from dgbench.reports.formats import render
from dgbench.reports.published import sources

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
#: From the root, since the commands under a table name their folder, and must read the same in every checkout.
RUNS, DEMO, TABLES = Path("results/runs"), Path("results/demo"), Path("results/tables")
#: What scripts/measure_fit.py wrote, by each dataset's title.
FITS = {"PACS": "pacs", "Digits": "digit5", "Demo": "lighting"}
QUOTING = (Path("README.md"), Path("results/README.md"), Path("results/small-budgets.md"))
#: Tables that fill up cell by cell, with whatever records have their settings, and the budget of each.
GROWING = {
    "csu_table1": "paper",
    "results/plans/csu_rows.yaml": "paper",
    "results/plans/robust.yaml": "paper",
    "results/plans/robust_ablation.yaml": "laptop",
}
_STATE_OPENING = """# Every published table and figure

The cost is that of the paper's recipe, from the datasets' published sizes: at 1,000 images a second,
3.6 million take an hour. *Reproduced* counts the trainings whose records are in `results/runs`.
"""
#: Between these two comments stands the first table of that name's file.
_QUOTE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def manifests(found: Finder) -> list[Manifest]:
    """Of an experiment that was run at both budgets, the paper's comes last."""
    files = [file for budget in ("laptop", "paper") for file in sorted(RUNS.glob(f"experiments/*/{budget}/{NAME}"))]
    matched = [
        found.manifest(load_experiment(name, []), budget, ["dgbench", "reproduce", f"experiment={name}"])
        for name, budget in GROWING.items()
    ]
    return [*map(Manifest.load, files), *filter(None, matched)]


def reports(found: Finder) -> dict[str, Report]:
    """Of each experiment that has a record so far."""
    (demo,) = manifests_under(DEMO, DEMO)
    named = [(each.experiment.name, experiment_report(each, RUNS)) for each in manifests(found)]
    return {name: report for name, report in named if report.sheets} | {"demo": experiment_report(demo, DEMO)}


def states(found: Finder) -> dict[str, tuple[int, str, int]]:
    """For each experiment at the paper's budget: its trainings, their million images, and those that have a record."""
    figures = {}
    for name in experiment_files([]):
        matches = found.matches(load_experiment(name, []), "paper")
        images = {match.run.id: match.run.trained_images for match in matches}
        done = {match.run.id for match in matches if match.record and match.record.status == "done"}
        millions = sum(images.values()) / 1e6
        figures[name] = len(images), f"{millions:,.0f}" if millions >= 10 else f"{millions:.2g}", len(done)
    return figures


def state_table(figures: dict[str, tuple[int, str, int]]) -> str:
    rows, unplanned = [], dict(sources())
    for name, (trainings, millions, done) in figures.items():
        experiment = load_experiment(name, [])
        printed = " ".join(f"[CSV](../published/{each}.csv)" for each in experiment.published)
        unplanned = {key: source for key, source in unplanned.items() if key not in experiment.published}
        state = [f"{trainings:,}", millions, f"**{done}**" if done else "0"] if trainings else ["0", "", ""]
        if name != "demo":
            rows.append([experiment.title, f"`{name}`", printed, *state])
    for name, source in unplanned.items():  # DomainBed's, on its other datasets
        experiment_and_data = f"`domainbed_pacs dataset={source.fixed['dataset']}`"
        title = f"{source.title}: {source.subject.partition(',')[0]}"
        rows.append([title, experiment_and_data, f"[CSV](../published/{name}.csv)", "", "", "0"])
    header = ["Table or figure", "`experiment=`", "Printed values", "Trainings", "Million images", "Reproduced"]
    return _markdown([header, [":--"] * 3 + ["--:"] * 3, *rows])


def fit_tables() -> dict[str, str]:
    summary, rows = [], []
    for title, name in FITS.items():
        fits = json.loads(Path(f"results/fit/{name}.json").read_text())
        pairs, held = [], 0
        for domain, each in fits.items():
            fit, accuracy, estimate = each["fit"], each["unseen"]["accuracy"], each["unseen"]["estimated_accuracy"]
            pairs.append((accuracy, estimate))
            held += fit["low"] <= accuracy <= fit["high"]
            promise = f"{fit['expected']:.1f} ({fit['low']:.1f} to {fit['high']:.1f})"
            minutes = f"{each['wall_seconds'] / 60:.1f} of {each['minutes']:g}"
            measured = [f"{estimate:.1f}", f"{accuracy:.1f}", f"{each['unseen']['images']:,.0f}"]
            rows.append([f"{title}: {domain}", fit["chosen"], minutes, promise, *measured])
        in_order = [(one[0] - other[0]) * (one[1] - other[1]) > 0 for one, other in combinations(pairs, 2)]
        mean, error = fmean(each[0] for each in pairs), fmean(abs(each[0] - each[1]) for each in pairs)
        summary.append(
            [title, f"{mean:.1f}", f"{held} of {len(fits)}", f"{error:.1f}", f"{sum(in_order)} of {len(in_order)}"]
        )
    totals = ["Data", "Mean accuracy", "The range held", "The estimate was off by", "Pairs in the right order"]
    header = ["Unseen domain", "Chosen", "Minutes", "Expected (range)", "Estimate without labels", "Accuracy", "Images"]
    return {
        "fit": _markdown([totals, [":--"] + ["--:"] * 4, *summary]),
        "fit_domains": _markdown([header, [":--"] * 2 + ["--:"] * 5, *rows]),
    }


def _markdown(rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def rendered() -> tuple[dict[Path, str], dict[Path, "Figure"]]:
    """What each file should hold, and each figure by its file's name without the suffix. It works in the root."""
    found = Finder(RUNS, Composer().settings)
    measured, figures = reports(found), states(found)
    files = {
        TABLES / f"{name}{suffix}": render(report, form)
        for name, report in measured.items()
        for suffix, form in ((".md", "markdown"), (".csv", "csv"))
    }
    tables = {path.stem: text for path, text in files.items() if path.suffix == ".md"}
    files[TABLES / "state.md"] = f"{_STATE_OPENING}\n{state_table(figures)}"
    tables |= fit_tables()
    files[TABLES / "fit_domains.md"] = f"# Each measured fit\n\n{tables['fit_domains']}"
    header = ["experiment", "trainings", "million_images", "reproduced"]
    files[STATE_FILE] = csv_text([header, *([name, *each] for name, each in figures.items())])

    def quote(match: re.Match[str]) -> str:
        table = re.search(r"(^\|.*\n)+", tables[match[2]], re.MULTILINE)
        assert table, f"{match[2]} has no table yet"
        return f"{match[1]}{table[0]}{match[3]}"

    files |= {page: _QUOTE.sub(quote, page.read_text()) for page in QUOTING}
    plots = {f"{name}-{title}": figure for name, report in measured.items() for title, figure in report.figures.items()}
    return files, {TABLES / name: figure for name, figure in plots.items()}


def main() -> None:
    os.chdir(ROOT)
    texts, figures = rendered()
    for stale in TABLES.iterdir():
        stale.unlink()
    for path, text in texts.items():
        path.write_text(text)
    for path, figure in figures.items():
        save_figure(figure, path)


if __name__ == "__main__":
    main()
