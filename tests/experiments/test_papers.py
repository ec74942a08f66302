"""The shipped experiments, on generated data."""

import re

import pytest

from dgbench.config.composer import Composer
from dgbench.experiments.definition import expand, load_experiment
from dgbench.reports.published import sources_named
from tests.support.every_dataset import write_every_dataset
from tests.support.settings import names

# Name → its scores and its trainings, counted from the papers' descriptions.
RUNS = {
    "domainbed_pacs": (14 * 4 * 3 * 20,) * 2,
    "demo": (5 * 4 * 3,) * 2,
    "csu_table1": (12 * 4,) * 2,
    "csu_table1_sketch": (3, 3),
    "csu_table2": (10 * 4,) * 2,
    "csu_table3": (5 * 5,) * 2,
    "csu_table4": (7 * 2 * 2,) * 2,
    "csu_fig1": (0, 0),
    "csu_fig2": (0, 0),
    "csu_fig4": (0, 0),
    "csu_fig5": ((15 + 1) * 2 * 4,) * 2,
    "csu_fig6": (7 * 2 * 4,) * 2,
    "csu_fig7": (6 * 2 * 4,) * 2,
    "csu_stability": (20 * 4,) * 2,
    "csu_reid_positions": ((15 + 1) * 2,) * 2,
    "csu_tsne": (4, 4),
    "conststyle_pacs": (10 * (4 + 6) + 9 * 4,) * 2,
    "conststyle_digit5": (10 * 5,) * 2,
    "conststyle_cifar10c": (5, 5),
    "conststyle_reid": (5 * 2,) * 2,
    "conststyle_table7": (10 * (10 + 10),) * 2,
    "conststyle_table8": (3 * (4 + 5),) * 2,
    "conststyle_table9": (5 * (4 + 5),) * 2,
    "conststyle_table10": (6 * 4,) * 2,
    "conststyle_table11": (11 * (4 + 5), 4 + 5),
    "conststyle_table12": (4, 4),
    "conststyle_fig7": (2 * 4,) * 2,
    "conststyle_vs_csu": (4 * 5 * 5 * 4, 3 * 5 * 5 * 4),
}
ONE_TARGET = {
    "pacs": "target=sketch",
    "office_home": "target=art",
    "camelyon17": "target=center_0",
    "reid": "target=dukemtmc",
}
NARROWED = {
    "domainbed_pacs": ["seeds=[0]", "draws=2", "train.steps=8"],
    "csu_stability": ["seeds=[0,1,2]"],
    "conststyle_pacs": ["methods=[erm,crossgrad]", "holdout=2"],
    "conststyle_table7": ["methods=[erm]"],
    "conststyle_digit5": ["target=syn"],
    "conststyle_vs_csu": ["seeds=[0]", "trials=2", "target=sketch"],
}


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    return f"data_root={write_every_dataset(tmp_path_factory.mktemp('data'))}"


@pytest.fixture
def free(monkeypatch):
    """Counting needs no measurement of cost."""
    monkeypatch.setattr("dgbench.experiments.forecast.Forecast._cost", lambda *_: (0, 0))


def test_all_are_listed_with_their_cost_their_data_and_what_has_been_run(dgbench):
    dgbench.ok("reproduce", "experiment=demo", "budget=smoke", "methods=[erm]", "seeds=[0]", "target=fog")
    lines = {line.split()[0]: line for line in dgbench.ok("reproduce").out.splitlines()}
    assert sorted(RUNS) == names("experiment") == sorted(lines)
    for name, (_, trainings) in RUNS.items():
        assert (f" {trainings:,} trainings" if trainings else "no training") in lines[name]
    assert re.search(r"16 M images +lacks pacs +[1-9]\d* reproduced", lines["csu_table1"])
    assert re.search(r"lacks office_home +0 reproduced", lines["csu_table2"])
    assert re.search(r"data here .* 1 of 1 done \(smoke\)", lines["demo"])


@pytest.mark.parametrize("name", ["csu_table1", "csu_table4", "conststyle_cifar10c", "conststyle_table11"])
def test_without_the_data_it_is_counted_and_says_how_to_get_it(dgbench, free, name):
    out = dgbench.ok("reproduce", f"experiment={name}", "dry_run=true").out
    assert re.search(rf"total +{RUNS[name][0]} +0 +{RUNS[name][1]} ", out)
    assert re.search("dgbench data download|comes from its authors", out)


def test_without_the_data_a_method_costs_what_its_arithmetic_does(dgbench):
    quick = ["backbone=tiny_cnn", "dataset.image_size=32", "eval.oracle=false", "train.epochs=100000"]
    out = dgbench.ok("reproduce", "experiment=csu_table1", "dry_run=true", "methods=[erm,csu,l2a_ot]", *quick).out
    hours = {name: float(time.replace(",", "")) for name, time in re.findall(r"method=(\w+) .* ([\d.,]+) h", out)}
    assert 0 < hours["erm"] <= hours["csu"] < 1.1 * hours["erm"] < hours["l2a_ot"] / 10


@pytest.mark.parametrize(
    ("precision", "is_native", "advised"),
    [("fp32", True, ["bf16"]), ("bf16", False, ["fp32"]), ("bf16", True, []), ("fp32", False, [])],
)
def test_a_long_wait_is_told_of_the_faster_precision(dgbench, monkeypatch, precision, is_native, advised):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: is_native)
    long = ["backbone=tiny_cnn", "dataset.image_size=32", "train.epochs=100000", "device=cpu", "methods=[erm]"]
    out = dgbench.ok("reproduce", "experiment=csu_table1", "dry_run=true", f"precision={precision}", *long).out
    assert re.findall(r"precision=(\w+) should be faster", out) == advised


@pytest.mark.parametrize("name", RUNS)
def test_it_expands_to_the_right_runs(dgbench, data_root, free, name):
    out = dgbench.ok("reproduce", f"experiment={name}", "dry_run=true", "backbone.weights=none", data_root).out
    scores, done, trainings = map(int, re.search(r"total +(\d+) +(\d+) +(\d+)", out.replace(",", "")).groups())
    assert (scores, trainings, done) == (*RUNS[name], 0)


@pytest.mark.parametrize("name", [name for name in RUNS if re.fullmatch(r"\w+_table\d+", name) and "12" not in name])
def test_every_printed_row_is_among_its_runs_under_that_papers_recipe(dgbench, name):
    experiment = load_experiment(name, [])
    points = expand(experiment, {})
    given = [{"holdout": "1"} | {key: str(value) for key, value in point.keys.items()} for point in points]
    for source in sources_named(experiment.published):
        printed = source.points().drop(columns=["published", "metric", "target"], errors="ignore")
        for keys in printed.astype(str).drop_duplicates().to_dict("records"):
            wanted = {key: value.removesuffix(".0") for key, value in keys.items()}
            assert any(each.items() >= wanted.items() for each in given), wanted
        for point in {point.keys["dataset"]: point for point in points}.values():
            settings = Composer().settings(point.keys | {"backbone.weights": "none"})
            assert settings.recipe == source.recipes[settings.dataset.name]


def test_experiments_that_could_share_runs_agree_on_the_oracle_and_printed_scores_stand_beside_every_rule():
    oracles = {}
    for name in RUNS.keys() - {"conststyle_table12"}:  # it times its epochs
        experiment = load_experiment(name, [])
        for point in expand(experiment, {}) if experiment.trains else ():
            own, setup = point.keys.get("eval.oracle"), (point.keys["dataset"], point.keys.get("recipe"))
            assert oracles.setdefault(setup, own) == own, name
        if "table" in name:
            assert experiment.settings["eval.oracle"]
            assert any(view.rule == "all" and view.has_published_column for view in experiment.tables), name


def test_a_finished_run_without_the_oracle_is_shown_until_it_has_one(dgbench, data_root):
    command = ["reproduce", "experiment=csu_table1_sketch", "budget=smoke", "backbone=tiny_cnn", data_root]
    command += ["backbone.weights=none", "methods=[erm]"]
    report = ["report", command[1], "format=markdown"]
    dgbench.ok(*command, "eval.oracle=false")
    before = dgbench.ok(*report).out
    assert "will leave out" not in dgbench.ok(*command).err
    assert "| last | oracle (selected on test data) |" in dgbench.ok(*report).out
    next(dgbench.folder.rglob("oracle.npy")).with_name("scores").rename(dgbench.folder / "lost")
    assert dgbench.ok(*report).out == before


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_it_runs_to_its_tables_and_figures(dgbench, data_root, tmp_path, name):
    experiment = load_experiment(name, [])
    datasets = [point.keys["dataset"] for point in expand(experiment, {})]
    narrowed = NARROWED.get(name, [])
    if (
        experiment.trains
        and datasets[0] in ONE_TARGET
        and not any("target" in each or "holdout" in each for each in narrowed)
    ):
        narrowed = [*narrowed, f"dataset={datasets[0]}", ONE_TARGET[datasets[0]]]
    tiny = ["backbone=tiny_cnn", "backbone.weights=none"]
    dgbench.ok("reproduce", f"experiment={name}", "budget=smoke", *tiny, data_root, *narrowed)
    files = [file.name for file in (tmp_path / "runs/experiments" / name / "smoke").iterdir()]
    assert "index.html" in files
    assert ("tables.tex" in files) == experiment.trains
    assert any(file.endswith(".pdf") for file in files) == bool(
        experiment.analysis or any(view.plot for view in experiment.tables)
    )
