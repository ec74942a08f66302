import csv
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from dgbench.common.errors import UserError
from dgbench.common.text import as_word
from dgbench.experiments.definition import expand, load_experiment
from tests.support.commands import CHECKOUT
from tests.support.trees import write_tree

FIXTURE = Path(__file__).parents[1] / "fixtures" / "experiments" / "format-1"


@pytest.fixture
def own(tmp_path, tree):
    """Writes an experiment on the small tree, and gives the start of its command."""

    def write(*runs, **others):
        settings = {"dataset": "folder", "dataset.path": "images", "recipe": "demo", "train.epochs": 2, "target": "c"}
        (tmp_path / "my study.yaml").write_text(yaml.safe_dump({"settings": settings, "runs": list(runs), **others}))
        return ["reproduce", "experiment=my study.yaml"]

    return write


def totals(dgbench, *command):
    return re.search(r"total +(\d+) +(\d+) +(\d+) +(.*?) +(\d+ MB)", dgbench.ok(*command, "dry_run=true").out).groups()


def test_it_trains_what_is_missing_shares_runs_and_renders_every_format(dgbench, own, tmp_path):
    command = own({"method": "erm"}, {"method": "conststyle", "method.alpha": [0, 0.5, 1]})
    assert totals(dgbench, *command)[:3] == ("4", "0", "2")
    assert dgbench.records() == []
    dgbench.train("dataset=folder", "dataset.path=images", "recipe=demo", "train.epochs=2", "target=c", "method=erm")
    assert totals(dgbench, *command)[:3] == ("4", "1", "1")
    first, again = dgbench.ok(*command), dgbench.ok(*command)
    assert (first.trained, again.trained, len(dgbench.records()), again.out) == (1, 0, 4, first.out)
    assert totals(dgbench, *command) == ("4", "4", "0", "0 s", "0 MB")
    folder = tmp_path / "runs/experiments/my_study/paper"
    assert {file.suffix for file in folder.glob("*.*")} == {".json", ".yaml", ".md", ".csv", ".tex", ".html"}
    shutil.rmtree(tmp_path / "images")
    assert dgbench.ok("report", command[1], "format=markdown").out == (folder / "tables.md").read_text()


def test_the_forecast_of_disk_is_that_of_the_weights(dgbench, own, tmp_path):
    command = [*own({"method": "erm", "backbone": "resnet18", "backbone.weights": "none"}), "train.epochs=1"]
    *_, time, disk = totals(dgbench, *command)
    dgbench.ok(*command)
    assert disk == f"{sum(file.stat().st_size for file in tmp_path.rglob('*.safetensors')) / 1e6:.0f} MB"
    assert re.fullmatch(r"\d+ s", time)


def test_a_lost_record_gives_the_command_that_makes_it_again(dgbench, own):
    command = own({"method": ["erm", "dsu"]})
    dgbench.ok(*command)
    next(dgbench.folder.rglob("result.json")).unlink()
    repair = dgbench.ok("report", command[1]).out.partition("To train them: dgbench ")[2].splitlines()[0]
    latex = dgbench.ok("report", command[1], "format=latex").out
    assert ("No run yet of" in latex, "dgbench reproduce" in latex) == (True, False)
    dgbench.ok(*shlex.split(repair))
    assert len(dgbench.records()) == 2


def test_a_failed_run_is_shown_and_the_others_render(dgbench, own):
    result = dgbench(*own({"method": "erm", "train.optimizer": "sgd", "train.lr": [0.01, 1e30]}))
    assert (result.code, "diverged" in result.out, "1 of 2 runs failed" in result.err) == (1, True, True)


@pytest.mark.parametrize(("by", "trainings"), [("source_val", 4), ("source_holdout", 12)])
def test_every_method_gets_the_same_trials_and_the_table_says_what_was_chosen(dgbench, own, by, trainings):
    search = {"train.lr": {"log_uniform": ["1e-5", "1e-4"]}}  # written without quotes
    result = dgbench.ok(
        *own({"method": ["erm", "dsu"], "search": search}, trials=2, choose_by=by, tables=[{}, {"baseline": "dsu"}])
    )
    rates = [
        {each["config"]["train"]["lr"] for each in dgbench.records() if each["method"] == name}
        for name in ("erm", "dsu")
    ]
    assert rates[0] == rates[1] > {0.005}
    assert (result.trained, result.out.count("from 2 trials")) == (trainings, 2 * 2)
    table = csv.DictReader(io.StringIO(dgbench.ok("report", "experiment=my study.yaml", "format=csv").out))
    assert [(line["method"], line["target"]) for line in table] == [("erm", "c"), ("dsu", "c")]


def test_the_command_replaces_methods_datasets_and_swept_values():
    def points(name, **changes):
        return [
            " ".join(f"{key}={as_word(value)}" for key, value in each.keys.items())
            for each in expand(load_experiment(name, []), {k.replace("__", "."): v for k, v in changes.items()})
        ]

    assert points("csu_table1", method=["mine"], dataset=["vlcs", "pacs"]) == [
        "eval.oracle=true dataset=pacs recipe=csu_pacs method=mine",
        "eval.oracle=true dataset=vlcs method=mine",
    ]
    assert points("csu_fig5", dataset=["office_home"], method__positions=[[1]]) == [
        "eval.oracle=true dataset=office_home method=erm",
        "eval.oracle=true dataset=office_home method=csu method.alpha=0.3 method.positions=[1]",
    ]
    assert {each.split()[2] for each in points("conststyle_vs_csu", method=["csu"])} == {"method=csu"}
    fixed = {
        re.search(r"(\w+) method.alpha=(\S+)", each).groups()
        for each in points("conststyle_vs_csu", method=["csu", "conststyle"], method__alpha=[0.3])
    }
    assert fixed == {("csu", "0.3"), ("conststyle", "0.3"), ("conststyle", "1")}
    with pytest.raises(UserError, match="none for dsu"):
        points("csu_fig6", method=["dsu"])


def test_text_in_the_file_is_read_as_on_the_command_line_and_other_values_stay_as_they_are(dgbench, own, tmp_path):
    write_tree(tmp_path / "a, b", ("2019_01", "1.10", "x=y"), count=4)
    dgbench.ok(*own({"method": "erm", "dataset.path": "a, b", "target": ["1.10", ["x=y"]], "train.epochs": "1"}))
    assert sorted(record["targets"] for record in dgbench.records()) == [["1.10"], ["x=y"]]


def test_a_users_file_wins_over_ours_of_the_same_name(dgbench, tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/demo.yaml").write_text("title: My own\nruns: [{method: erm}]\n")
    assert re.search(r"^demo .* My own$", dgbench.ok("reproduce", "--config-dir=mine").out, re.MULTILINE)


def test_seeds_can_be_replaced(dgbench, own):
    dgbench.ok(*own({"method": "erm"}), "seeds=[3,4]")
    assert sorted(record["seed"] for record in dgbench.records()) == [3, 4]


def test_a_missing_dataset_stops_it_before_any_job_unless_it_may_be_skipped(dgbench, tmp_path):
    write_tree(tmp_path / "data/PACS", ("art_painting", "cartoon", "photo", "sketch"))
    command = ["reproduce", "experiment=conststyle_table11", "budget=smoke", "backbone=tiny_cnn", "method.alpha=0,1"]
    assert "digit5 was not found" in dgbench.refused(*command)
    assert "digit5 was not found" in dgbench.ok(*command, "dry_run=true").out
    result = dgbench.ok(*command, "skip_missing=true")
    assert (result.trained, "digit5 is left out" in result.out, "published" in result.out) == (4, True, True)


def test_without_its_weights_it_is_costed_but_not_trained(dgbench, tmp_path):
    write_tree(tmp_path / "data/PACS", ("art_painting", "cartoon", "photo", "sketch"))
    command = ["reproduce", "experiment=csu_table1_sketch", "backbone=tiny_cnn", "backbone.weights=absent.pth"]
    assert "no such file" in dgbench.refused(*command)
    assert totals(dgbench, *command)[:3] == ("3", "0", "3")


@pytest.mark.parametrize(
    ("runs", "others", "hint"),
    [
        ([{"method": "erm"}, {"method": "dsu", "method.positions": 9}], {}, "has no position 9"),
        ([{"method": "erm"}, {"train.lrr": 1}], {}, "Did you mean train.lr?"),
        ([{"method": "erm"}], {"sedes": [1]}, "Did you mean seeds?"),
        ([{"method": "erm"}], {"tables": [{"rows": "trian.lr"}]}, "Did you mean train.lr?"),
        ([{"method": "erm"}], {"tables": [{"metric": "acuracy"}]}, "Did you mean accuracy?"),
        ([{"search": {"train.lr": {}}}], {}, "give one of choice"),
        ([{"seed": [0, 1]}], {}, "as `seeds`"),
        ([{"budget": "laptop"}], {}, "on the command line"),
        ([], {}, "has no `runs`"),
    ],
)
def test_mistakes_show_before_the_first_job(dgbench, own, runs, others, hint):
    assert hint in dgbench.refused(*own(*runs, **others))


def test_the_manuals_example_is_a_valid_experiment(dgbench, tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/reproducing.md").read_text(), re.DOTALL)
    (tmp_path / "example.yaml").write_text(example)
    assert len(expand(load_experiment("example.yaml", []), {})) == 4 + 2 * 4


def test_a_manifest_of_format_1_renders(dgbench):
    assert json.loads(next(FIXTURE.rglob("experiment.json")).read_text())["format"] == 1
    assert "| ERM | " in dgbench.ok("report", "experiment=study", f"runs_dir={FIXTURE}", "format=markdown").out


@pytest.mark.slow
def test_under_a_parallel_launcher_alphas_share_one_job(dgbench, own):
    command = own({"method": "conststyle", "method.alpha": [0, 1]})
    result = dgbench.finish(dgbench.start(*command, "hydra/launcher=joblib"))
    assert (result.code, result.trained, len(dgbench.records())) == (0, 1, 2), result.out
    assert "Jobs to run: 1," in result.out


def test_each_table_keeps_its_own_filter_and_plot(dgbench, own, tmp_path):
    tables = [{"columns": "method.alpha", "plot": "lines", "where": {"method.alpha": [each]}} for each in (0, 1)]
    command = own({"method": "conststyle", "method.alpha": [0, 1]}, tables=tables)
    dgbench.ok(*command)
    folder = tmp_path / "runs/experiments/my_study/paper"
    assert len(list(folder.glob("*.png"))) == 2
    report = ["report", command[1], "format=markdown"]
    assert dgbench.ok(*report, "budget=paper").out == (folder / "tables.md").read_text()
    assert dgbench.ok(*report, "method.alpha=1").out.count("###") == 1

    assert "will leave out 1 records" in dgbench.ok(*command, "method.alpha=1").err
    assert "seed and seeds" in dgbench.refused(*command, "seed=0", "seeds=[1]")


@pytest.mark.parametrize("typed", ["art", "Art"])
def test_the_start_of_a_name_suggests_that_name(dgbench, typed):
    command = ["reproduce", "experiment=csu_table1", "methods=dsu", f"target={typed}", "dry_run=true"]
    assert "Did you mean art_painting?" in dgbench.refused(*command)
