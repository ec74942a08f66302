import shlex

import pytest

from tests.support.reports import lines


def cells(dgbench):
    return {line["target"]: (line["mean"], line["std"], line["n"]) for line in lines(dgbench)}


def test_cells_are_the_mean_and_sample_deviation_over_seeds(dgbench, add):
    for seed, scores in enumerate([(10, 40, 70), (20, 40, 90), (30, 40, 110)]):
        for target, score in zip("abc", scores, strict=True):
            add(target, score, seed)
    assert cells(dgbench) == {
        "a": ("20.0", "10.0", "3"),
        "b": ("40.0", "0.0", "3"),
        "c": ("90.0", "20.0", "3"),
        "average": ("50.0", "10.0", "3"),
    }
    assert list(lines(dgbench)[0])[:9] == [
        "dataset",
        "backbone",
        "method",
        "target",
        "rule",
        "metric",
        "mean",
        "std",
        "n",
    ]
    assert (
        "| ConstStyle | 20.0 ± 10.0 | 40.0 ± 0.0 | 90.0 ± 20.0 | 50.0 ± 10.0 | 3 |"
        in dgbench.ok("report", "format=markdown").out
    )


def test_one_seed_has_no_error_bar(dgbench, add):
    add("a", 10)
    assert cells(dgbench) == {"a": ("10.0", "", "1")}
    assert "±" not in dgbench.ok("report").out


@pytest.mark.parametrize(
    "difference",
    [
        {"config__recipe": "other"},
        {"config__budget": "laptop"},
        {"config__train__lr": 0.5},
        {"config__method__alpha": 0.1},
        {"config__precision": "bf16"},
        {"provenance__initial_weights_hash": "other"},
        {"provenance__split": "official"},
        {"provenance__data__b": "other"},
        {"provenance__code__engine": 99},
        {"sources": ["b"]},
    ],
    ids=lambda difference: next(iter(difference)),
)
def test_runs_that_differ_are_never_pooled(dgbench, add, difference):
    add("a", 10, seed=0)
    add("a", 20, seed=1, **difference)
    assert sorted((line["mean"], line["n"]) for line in lines(dgbench)) == [("10.0", "1"), ("20.0", "1")]


def test_settings_that_differ_between_targets_show_and_give_no_average(dgbench, add):
    add("a", 10)
    add("b", 10)
    add("c", 10, config__method__alpha=0.1)
    assert {line["target"]: line["method.alpha"] for line in lines(dgbench)} == {"a": "0.5", "b": "0.5", "c": "0.1"}


def test_a_record_from_before_a_key_existed_pools_with_its_neutral_value(dgbench, add):
    newer = {"provenance__neutral": {"train.later": "off"}}
    add("a", 10, seed=0)
    add("a", 20, seed=1, config__train__later="off", **newer)
    add("a", 90, seed=2, config__train__later="on", **newer)
    assert [(line["mean"], line["train.later"]) for line in lines(dgbench)] == [("15.0", "off"), ("90.0", "on")]


def test_some_of_many_held_out_sets_have_no_average(dgbench, add):
    for targets in (["a", "b"], ["a", "c"]):
        add(
            "a", 10, domains=list("abcdef"), targets=targets, sources=[each for each in "abcdef" if each not in targets]
        )
    assert list(cells(dgbench)) == ["a+b", "a+c"]


def test_a_swept_key_has_a_column_even_across_tables(dgbench, add):
    add("a", 10, config__dataset__limit=4)
    add("a", 20, config__dataset__limit=5, provenance__data__b="other")
    assert {line["dataset.limit"]: line["mean"] for line in lines(dgbench)} == {"4": "10.0", "5": "20.0"}


def test_a_run_that_two_recipes_share_trains_once_and_is_in_both_tables(dgbench, small):
    recipes = "recipe=csu_pacs,csu_pacs_released"
    assert dgbench.train("-m", *small, "method=erm", "backbone=tiny_cnn", "dataset.image_size=16", recipes).trained == 1
    assert [line["recipe"] for line in lines(dgbench)] == ["csu_pacs", "csu_pacs_released"]


def test_a_diverged_run_is_shown_and_kept_out_of_means(dgbench, add):
    for target in "abc":
        add(target, 10, seed=0)
        add(target, 20, seed=1, **({"status": "diverged", "error": "the loss", "scores": {}} if target == "c" else {}))
    assert cells(dgbench)["c"] == ("10.0", "", "1")
    assert "average" not in cells(dgbench)
    assert "10.0 (1 diverged)" in dgbench.ok("report").out


@pytest.mark.parametrize(("second", "cell"), [(30, ("30.0", "", "1")), (99, ("", "", "0"))])
def test_a_duplicated_record_is_not_a_second_seed(dgbench, add, second, cell):
    for target, score in [("a", 10), ("b", 20), ("c", 30), ("c", second)]:
        add(target, score)
    assert cells(dgbench)["c"] == cell
    assert "average" not in cells(dgbench)
    assert "2 records of the run" in dgbench.ok("report").out


def test_a_truncated_record_gives_its_reason_and_a_command_that_fills_the_cell(dgbench, small):
    dgbench.train("-m", *small, "method=erm", "target=all", "seed=0,1", "train.epochs=1")
    whole = cells(dgbench)
    for path in sorted((dgbench.folder / "runs").rglob("result.json"))[:2]:
        path.write_text(path.read_text()[:100])
    result = dgbench.ok("report")
    assert "truncated" in result.err
    assert "average" not in result.out
    dgbench.ok(*shlex.split(result.out.partition("To fill the row erm: dgbench ")[2].splitlines()[0]))
    assert cells(dgbench) == whole


def test_a_run_repeated_with_the_oracle_counts_once(dgbench, small):
    dgbench.train("-m", *small, "method=erm", "eval.oracle=false,true", "train.epochs=1")
    for rule in ("source_val", "oracle"):
        assert [(line["n"], line["problems"]) for line in lines(dgbench, f"rule={rule}")] == [("1", "")]


def test_users_text_stays_text(dgbench, add):
    add("a", 10, method="=1+1|<b>[red]")
    assert lines(dgbench)[0]["method"] == "'=1+1|<b>[red]"
    assert r"| =1+1\|\<b\>\[red\] |" in dgbench.ok("report", "format=markdown").out
    assert " =1+1|<b>[red] " in dgbench.ok("report").out


def test_output_goes_to_a_file_if_one_is_named(dgbench, add, tmp_path):
    add("a", 10)
    assert dgbench.ok("report", "output=my tables/é.csv").out == ""
    assert (tmp_path / "my tables/é.csv").read_text() == dgbench.ok("report", "format=csv").out


@pytest.mark.parametrize(
    ("argument", "hint"),
    [("metric=acuracy", "Did you mean accuracy?"), ("format=xls", "'csv'")],
)
def test_mistakes(dgbench, add, argument, hint):
    add("a", 10)
    assert hint in dgbench.refused("report", argument)
