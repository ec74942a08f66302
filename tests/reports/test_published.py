import pytest

from dgbench.common.places import PUBLISHED_DIR
from dgbench.reports.published import sources
from tests.support.reports import lines, markdown
from tests.support.settings import settings_for

PACS = ["art_painting", "cartoon", "photo", "sketch"]
AS_IN_THE_PAPER = {
    "method": "csu",
    "dataset": "pacs",
    "domains": PACS,
    "sources": PACS[:3],
    "notes": [],
    "config__dataset__name": "pacs",
    "config__recipe": "csu_pacs",
    "config__backbone__name": "resnet18",
    "config__backbone__weights": "tv_in1k",
    "provenance__split": "official",
    "provenance__overrides": ["method=csu", "dataset=pacs", "recipe=csu_pacs", "seed=0"],
}
PRINTED = float(sources()["csu-table1-pacs"].grid().set_index("method").loc["csu", "sketch"])


def test_every_file_is_indexed_and_only_the_noted_averages_disagree_with_their_cells():
    assert {file.stem for file in PUBLISHED_DIR.glob("*.csv")} == {*sources(), "state"}
    for source in (each for each in sources().values() if "average" in each.grid()):
        grid = source.grid().set_index("method").astype(float)
        off = grid[(grid.drop(columns="average").mean(axis=1) - grid["average"]).abs() > 0.15]["average"]
        noted = [note for note in source.notes if "but its cells average" in note]
        assert len(off) == len(noted)
        assert all(f"printed as {value:g}" in note for value, note in zip(off, sorted(noted), strict=True))


def test_the_papers_setup_gets_a_difference(dgbench, add):
    add("sketch", PRINTED - 2, **AS_IN_THE_PAPER)
    (line,) = lines(dgbench)
    assert (float(line["published"]), float(line["difference_from_published"])) == pytest.approx((PRINTED, -2))
    table = dgbench.ok("report", "format=markdown").out
    assert "| *published* | *85.0* | *81.0* | *96.3* | *78.4* |" in table  # beside the gaps too
    assert "| *ours − published* |  |  |  | *-2.0* |" in table
    assert "published" not in dgbench.ok("report", "published=false").out


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"config__budget": "laptop"}, "budget laptop (not paper)"),
        ({"config__recipe": "csu_pacs_released"}, "recipe csu_pacs_released (not csu_pacs)"),
        ({"config__backbone__weights": "a1_in1k"}, "weights a1_in1k (not tv_in1k)"),
        ({"provenance__split": "unofficial"}, "split unofficial"),
        ({"notes": ["A subset."]}, "other data (see the notes above)"),
        ({"provenance__overrides": ["train.epochs=3"]}, "train.epochs=3 set explicitly"),
    ],
)
def test_any_other_gets_the_reason_instead(dgbench, add, change, said):
    add("sketch", 50, **AS_IN_THE_PAPER | change)
    table = dgbench.ok("report").out
    assert (str(PRINTED) in table, said in table, "ours − published" in table) == (True, True, False)


@pytest.mark.parametrize("change", [{"config__recipe": "probe"}, {"config__backbone__name": "convnext_tiny"}])
def test_a_run_of_another_recipe_or_network_gets_no_published_line(dgbench, add, change):
    add("sketch", 50, **AS_IN_THE_PAPER | change)
    assert "published" not in dgbench.ok("report").out


def test_a_speed_setting_is_no_departure(dgbench, add):
    add("sketch", PRINTED, **AS_IN_THE_PAPER | {"provenance__overrides": ["speed=gpu", "speed.compile=true"]})
    assert "ours − published" in dgbench.ok("report").out


def test_a_difference_comes_with_the_precision_and_the_hardware(dgbench, add):
    in_bf16 = {"config__precision": "bf16", "provenance__overrides": ["precision=bf16"]}
    add("sketch", PRINTED - 2, **AS_IN_THE_PAPER | in_bf16, provenance__hardware={"name": "Xeon"})
    table = markdown(dgbench)
    assert ("*-2.0*" in table, "- Trained in bf16 on Xeon.\n" in table) == (True, True)
    resumed = [{"name": "Xeon"}, {"name": "H100", "tf32_convolutions": True}]
    add("sketch", 50, **AS_IN_THE_PAPER | {"method": "conststyle"}, provenance__machines=resumed)
    assert (
        "Trained in fp32 with TF32 convolutions on Xeon and H100 (conststyle precision=fp32); "
        "in bf16 on Xeon (csu precision=bf16)."
    ) in markdown(dgbench)


@pytest.mark.parametrize("form", ["terminal", "markdown", "csv", "latex", "html"])
def test_with_no_runs_the_published_tables_render(dgbench, form):
    everything, one = (dgbench.ok("report", f"format={form}", *more) for more in ([], ["experiment=conststyle_table9"]))
    assert "no runs" in everything.err
    assert (str(PRINTED) in everything.out, "86.88" in one.out, "CSU, Table 1" in one.out) == (True, True, False)


def test_only_a_value_other_than_the_recipes_departs_and_a_stray_row_hides_no_other(dgbench, add):
    given = ["method=csu", "dataset=pacs", "recipe=csu_pacs", "backbone.weights=none", "method.alpha=0.1"]
    for seed, size in enumerate((64, 16)):
        settings = settings_for(*given, f"train.batch_size={size}")
        changes = {
            "provenance__overrides": [*given, f"train.batch_size={size}"],
            "provenance__changed": settings.changed,
        }
        add("sketch", PRINTED, seed, **AS_IN_THE_PAPER | changes, config__train__batch_size=size)
    assert {line["train.batch_size"]: line["difference_from_published"] for line in lines(dgbench)} == {
        "64": "0.0",
        "16": "",
    }


def score(accuracy):
    figures = {"metrics": {"accuracy": accuracy}, "val_metrics": {}, "parts": {}}
    return {"epoch": 1, "accuracy": accuracy, "val_accuracy": 90, **figures}


def test_it_stands_once_under_a_methods_rules(dgbench, add):
    scores = {"source_val": score(80), "last": score(81), "oracle": score(82)}
    for method, target in [("erm", "photo"), *(("csu", each) for each in PACS)]:
        others = [name for name in PACS if name != target]
        add(target, 0, **AS_IN_THE_PAPER | {"method": method, "sources": others, "scores": scores})
    table = markdown(dgbench, "rule=all", "rows=[method,rule]", "columns=target", "baseline=none")
    assert [line for line in table.splitlines() if line.startswith("| ")][2:] == [
        "| erm | source_val | - | - | 80.0 (-16.4) | - | - |  | 1 |",
        "| erm | last | - | - | 81.0 (-15.4) | - | - |  | 1 |",
        "| erm | oracle (selected on test data) | - | - | 82.0 (-14.4) | - | - |  | 1 |",
        "| *published* |  | *74.3* | *76.7* | *96.4* | *68.7* | *79.0* |  |  |",
        "| csu | source_val | 80.0 (-5.0) | 80.0 (-1.0) | 80.0 (-16.3) | 80.0 (+1.6) | 80.0 (-5.2) |  | 1 |",
        "| csu | last | 81.0 (-4.0) | 81.0 (+0.0) | 81.0 (-15.3) | 81.0 (+2.6) | 81.0 (-4.2) |  | 1 |",
        "| csu | oracle (selected on test data) | 82.0 (-3.0) | 82.0 (+1.0) | 82.0 (-14.3) | 82.0 (+3.6) | 82.0 (-3.2) | +2.0 | 1 |",  # noqa: E501
        "| *published* |  | *85.0* | *81.0* | *96.3* | *78.4* | *85.2* |  |  |",
    ]
    assert table.count("as printed in") == 1


def test_as_a_column_it_stands_beside_each_rule_but_for_an_oracle_at_another_alpha(dgbench, add):
    source = "published=[conststyle-table11-alpha]"
    printed = sources()["conststyle-table11-alpha"].grid().astype(float).set_index("alpha")["pacs"]
    for alpha in (0.1, 0.5):
        scores = {"source_val": score(printed[alpha] - 1), "last": score(printed[alpha] - 2), "oracle": score(99)}
        changes = {"method": "conststyle", "config__recipe": "conststyle_pacs", "config__method__alpha": alpha}
        for target in PACS:
            others = [name for name in PACS if name != target]
            add(target, 0, **AS_IN_THE_PAPER | changes | {"sources": others, "scores": scores})
    table = markdown(dgbench, "rule=all", "rows=method.alpha", "published_as=column", source)
    assert "| method.alpha | published | source_val | last | oracle (selected on test data) |" in table
    assert f"| 0.1 | {printed[0.1]} | {printed[0.1] - 1:.1f} (-1.0) | {printed[0.1] - 2:.1f} (-2.0) | - |" in table
    assert f"(-2.0) | 99.0 (+{99 - printed[0.5]:.1f}) |" in table
    oracle = [line for line in lines(dgbench, "rule=oracle", source) if line["target"] == "average"]
    assert [line["departures"] for line in oracle] == ["their oracle score at selection_alpha=0.5", ""]
    assert "| *published* |" in markdown(dgbench, "published_as=column")
