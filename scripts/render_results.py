"""Renders results/tables from the records in results/runs, and copies tables into the pages that quote them."""

import re
from pathlib import Path

import pandas as pd

from dgbench.experiments.manifest import NAME, Manifest, manifests_under
from dgbench.experiments.rendering import experiment_report
from dgbench.reports.build import Report
from dgbench.reports.formats.render import render
from dgbench.reports.plots.style import save_figure

ROOT = Path(__file__).parents[1]
RUNS, DEMO, TABLES = ROOT / "results/runs", ROOT / "results/demo", ROOT / "results/tables"
QUOTING = (ROOT / "README.md", ROOT / "results/README.md")
#: Between these two comments stands the first table of that name's file.
_QUOTE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def reports(runs: Path = RUNS) -> dict[str, Report]:
    """Of each experiment that has a record so far. One that was run at both budgets shows the paper's."""
    files = [file for budget in ("laptop", "paper") for file in sorted(runs.glob(f"experiments/*/{budget}/{NAME}"))]
    found = [(each.experiment.name, experiment_report(each, runs)) for each in map(Manifest.load, files)]
    return {name: report for name, report in found if report.sheets}


def all_reports() -> dict[str, Report]:
    (demo,) = manifests_under(DEMO, DEMO)
    return reports() | {"demo": experiment_report(demo, DEMO)}


def distance_table() -> str:
    """A row for each model of results/distance.csv, which scripts/measure_distance.py writes."""
    runs = pd.read_csv(ROOT / "results/distance.csv")
    runs["loss"] = runs.val_accuracy - runs.accuracy
    header = ["Model", *runs.target.unique(), "Rank correlation"]
    rows = [header, [":--", *["--:"] * (len(header) - 1)]]
    for _, own in runs.groupby(["recipe", "backbone", "image_size", "method"], sort=False):
        model = "{recipe} {backbone} {image_size} {method}".format_map(own.iloc[0].to_dict())
        cells = [f"{distance:.2f} / {loss:.1f}" for distance, loss in zip(own.distance, own.loss, strict=True)]
        rows.append([model, *cells, f"{own.distance.corr(own.loss, method='spearman'):+.1f}"])
    rows.append(["All runs", *[""] * runs.target.nunique(), f"{runs.distance.corr(runs.loss, method='spearman'):+.2f}"])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def texts(found: dict[str, Report]) -> dict[Path, str]:
    """What each file should hold."""
    files = {
        # The command for missing runs names their folder, which must read the same in every checkout.
        TABLES / f"{name}{suffix}": render(report, form).replace(str(RUNS), str(RUNS.relative_to(ROOT)))
        for name, report in found.items()
        for suffix, form in ((".md", "markdown"), (".csv", "csv"))
    }
    files[TABLES / "distance.md"] = distance_table()

    def quote(match: re.Match[str]) -> str:
        table = re.search(r"(^\|.*\n)+", files[TABLES / f"{match[2]}.md"], re.MULTILINE)
        assert table, f"{match[2]} has no table yet"
        return f"{match[1]}{table[0]}{match[3]}"

    return files | {page: _QUOTE.sub(quote, page.read_text()) for page in QUOTING}


def main() -> None:
    found = all_reports()
    TABLES.mkdir(exist_ok=True)
    for stale in TABLES.iterdir():
        stale.unlink()
    for path, text in texts(found).items():
        path.write_text(text)
    for name, report in found.items():
        for title, figure in report.figures.items():
            save_figure(figure, TABLES / f"{name}-{title}")


if __name__ == "__main__":
    main()
