"""What results/ shows is what its records say."""

import runpy

import pytest

from dgbench.experiments.definition import load_experiment
from dgbench.runs.record import RECORD_NAME, Record
from tests.support.commands import CHECKOUT

RUNS = CHECKOUT / "results/runs"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(CHECKOUT / "scripts/render_results.py"))


def test_tables_and_figures_are_those_of_the_records(script):
    reports = script["all_reports"]()
    assert reports
    for path, text in script["texts"](reports).items():
        assert path.read_text() == text, f"{path} is out of date. Run scripts/render_results.sh."
        assert str(RUNS) not in text
    figures = {f"{name}-{title}.png" for name, report in reports.items() for title in report.figures}
    assert {path.name for path in script["TABLES"].glob("*.png")} == figures


def test_every_record_belongs_to_a_plan_and_to_a_commit(script):
    manifests = [script["Manifest"].load(path) for path in RUNS.glob("experiments/*/*/experiment.json")]
    planned = {RUNS / path for manifest in manifests for group in manifest.groups for path in group.records}
    paths = set(RUNS.rglob(RECORD_NAME))
    assert paths
    assert paths <= planned
    for record in map(Record.load, paths):
        assert record.status in ("done", "diverged")
        assert len(record.provenance["commit"]) == 40  # and so without uncommitted changes


def test_an_experiment_renders_while_its_records_come_in(script, tmp_path):
    name, methods = "csu_table1_sketch", ["erm", "csu", "conststyle"]
    paths = [f"{method}/{RECORD_NAME}" for method in methods]
    manifest = script["Manifest"](
        experiment=load_experiment(name, []),
        budget="paper",
        methods=methods,
        groups=[{"searched": [], "records": paths}],
        command="dgbench reproduce",
    )
    manifest.save(tmp_path / "experiments" / name / "paper/experiment.json")
    assert script["reports"](tmp_path) == {}
    records = map(Record.load, RUNS.glob(f"pacs/erm-*/scores/*/{RECORD_NAME}"))
    next(record for record in records if record.targets == ["sketch"]).save(tmp_path / paths[0])
    report = script["reports"](tmp_path)[name]
    (sheet,) = report.sheets
    assert [(line.label, line.entries[0].text) for line in sheet.lines] == [("erm", "68.7")]
    assert "Runs without a readable record: 2." in sheet.notes
    assert list(report.figures) == ["curves"]
