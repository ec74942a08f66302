"""What results/ shows is what its records say."""

import runpy

import pytest

from dgbench.runs.record import RECORD_NAME, Record
from tests.support.commands import CHECKOUT

RUNS = CHECKOUT / "results/runs"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(CHECKOUT / "scripts/render_results.py"))


def test_tables_and_figures_are_those_of_the_records(script):
    reports = script["reports"]()
    assert reports
    for path, text in script["texts"](reports).items():
        assert path.read_text() == text, f"{path} is out of date. Run scripts/render_results.sh."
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
