"""What results/ shows is what its records say."""

import re
import runpy
import shutil

import pytest

from dgbench.config.composer import Composer
from dgbench.experiments.definition import load_experiment
from dgbench.experiments.manifest import Finder, Manifest
from dgbench.experiments.results import experiment_report
from dgbench.reports.published import sources
from dgbench.runs.record import RECORD_NAME, Record
from tests.support.commands import CHECKOUT

RUNS = CHECKOUT / "results/runs"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    return runpy.run_path(str(CHECKOUT / "scripts/render_results.py"))


def test_tables_and_figures_are_those_of_the_records(script):
    texts, figures = script["rendered"]()
    for path, text in texts.items():
        assert path.read_text() == text, f"{path} is out of date. Run scripts/render_results.sh."
        assert str(CHECKOUT) not in text
    assert {path.with_suffix("") for path in script["TABLES"].glob("*.png")} == set(figures)


def test_every_published_table_has_its_state():
    state = (CHECKOUT / "results/tables/state.md").read_text()
    assert [name for name in sources() if f"(../published/{name}.csv)" not in state] == []


def test_every_record_belongs_to_a_plan_and_to_a_commit(script):
    planned = {
        RUNS / path
        for manifest in script["manifests"](Finder(RUNS, Composer().settings))
        for path in manifest.records()
    }
    paths = set(RUNS.rglob(RECORD_NAME))
    assert paths
    assert paths <= planned
    for record in map(Record.load, paths):
        assert record.status in ("done", "diverged")
        assert len(record.provenance["commit"]) == 40  # and so without uncommitted changes


def test_an_experiment_renders_while_its_records_come_in(tmp_path):
    name, methods = "csu_table1_sketch", ["erm", "csu", "conststyle"]
    paths = [f"{method}/{RECORD_NAME}" for method in methods]
    manifest = Manifest(
        experiment=load_experiment(name, []),
        budget="paper",
        methods=methods,
        groups=[{"searched": [], "records": paths}],
        command="dgbench reproduce",
    )
    assert experiment_report(manifest, tmp_path).sheets == []
    records = map(Record.load, RUNS.glob(f"pacs/erm-*/scores/*/{RECORD_NAME}"))
    next(record for record in records if record.targets == ["sketch"]).save(tmp_path / paths[0])
    report = experiment_report(manifest, tmp_path)
    (sheet,) = report.sheets
    assert [(line.label, line.entries[0].text) for line in sheet.lines] == [("erm", "68.7")]
    assert sheet.commands[0].startswith("Runs without a readable record: 2.")
    assert list(report.figures) == ["curves"]


def test_the_committed_cells_of_table_1_are_shown_with_its_gaps(dgbench):
    out = dgbench.ok("report", "experiment=csu_table1", f"runs_dir={RUNS}", "format=markdown").out
    assert re.search(r"^\| CSU \|.* \**75\.7\** \|", out, re.MULTILINE)
    assert "| Art | Cartoon | Photo | Sketch |" in out
    assert re.search(r"No run yet of .*l2a_ot", out)
    assert "dgbench reproduce experiment=csu_table1 precision=bf16" in out


def test_the_records_of_the_papers_recipes_have_the_ids_that_their_command_gives_today(dgbench, real_data):
    shutil.copytree(RUNS, "runs")
    data, plan = f"data_root={real_data('pacs').parent}", CHECKOUT / "results/plans/csu_rows.yaml"
    configs = [Record.load(path).config for path in RUNS.glob(f"pacs/*/scores/*/{RECORD_NAME}")]
    out = dgbench.ok("reproduce", f"experiment={plan}", "precision=bf16", "dry_run=true", data).out
    done = sum((each["recipe"], each["precision"]) == ("csu_pacs", "bf16") for each in configs)
    assert done >= 3
    assert re.search(rf"total +12 +{done} +{12 - done} ", out)


def test_a_figure_of_which_only_the_baseline_has_run_is_shown_with_its_gaps(dgbench):
    out = dgbench.ok("report", "experiment=csu_fig5", f"runs_dir={RUNS}", "format=markdown").out
    assert ("| ERM | 78.5 |" in out, "No run yet of csu." in out) == (True, True)
