import re

import numpy as np
import pytest
from scipy import stats

from tests.support.reports import add_row, lines, markdown


def test_rows_and_columns_take_any_key_and_show_the_mean_over_domains(dgbench, add):
    for alpha, rate, score in [(0.9, 0.1, 40), (0.1, 0.1, 10), (0.1, 0.01, 20)]:
        add_row(add, [score - 1, score, score + 1], config__method__alpha=alpha, config__train__lr=rate)
    table = markdown(dgbench, "rows=train.lr", "columns=method.alpha")
    assert "| train.lr / method.alpha | 0.1 | 0.9 | seeds |" in table
    assert "| 0.01 | 20.0 | - | 1 |\n| 0.1 | 10.0 | 40.0 | 1 |" in table
    assert "mean over the held-out domains" in table


@pytest.mark.parametrize(
    ("difference", "label"),
    [
        ({"config__train__lr": 0.5}, "train.lr=0.5"),
        ({"config__recipe": "other"}, "recipe=other"),
        ({"method": "erm"}, "erm"),
    ],
)
def test_what_is_on_no_axis_is_never_pooled(dgbench, add, difference, label):
    add_row(add, [10] * 3)
    add_row(add, [20] * 3, seed=1, **difference)
    table = markdown(dgbench, "rows=dataset", "columns=method.alpha")
    (row,) = (line for line in table.splitlines() if line.endswith("| 20.0 | 1 |"))
    assert (label in row, "| 10.0 | 1 |" in table) == (True, True)


def test_other_keys_filter(dgbench, add):
    for seed, alpha in [(0, 1.0), (1, 1.0), (2, 1.0), (0, 0.5)]:
        add_row(add, [seed, 50, 60], seed, config__method__alpha=alpha)
    (line,) = lines(dgbench, "method.alpha=1", "seed=0,2", "target=a", "method=conststyle")
    assert (line["mean"], line["n"]) == ("1.0", "2")


def test_the_worst_domain_is_each_seeds_own(dgbench, add):
    add_row(add, [10, 50, 50], seed=0)
    add_row(add, [50, 20, 50], seed=1)
    assert {line["target"]: line["mean"] for line in lines(dgbench, "worst=true")}["worst"] == "15.0"


def test_seeds_can_be_columns(dgbench, add):
    add_row(add, [10] * 3, seed=0)
    add_row(add, [20] * 3, seed=1)
    assert "| conststyle | 10.0 | 20.0 |" in markdown(dgbench, "columns=seed")


def test_differences_are_paired_by_seed_and_corrected(dgbench, add):
    erm = np.array([40.0, 60, 50, 70])
    scores = {"erm": erm, "csu": erm + np.array([2, 2.5, 1.5, 2]), "dsu": erm + np.array([3, -2, 1, 0])}
    for method, by_seed in scores.items():
        for seed, score in enumerate(by_seed):
            add_row(add, [score - 5, score, score + 5], seed, method=method)
    found = {line["method"]: line for line in lines(dgbench) if line["target"] == "average"}
    half_width = 3.182446 * np.std([2, 2.5, 1.5, 2], ddof=1) / 2  # Student's t at 3 degrees of freedom
    assert [float(found["csu"][key]) for key in ("ci_low", "ci_high")] == pytest.approx(
        [2 - half_width, 2 + half_width]
    )
    small, large = (stats.ttest_rel(scores[name], erm).pvalue for name in ("csu", "dsu"))
    assert [float(found[name]["q"]) for name in ("csu", "dsu")] == pytest.approx([2 * small, large])
    assert "paired by seed" in markdown(dgbench)
    assert {line["method"]: line["difference"] for line in lines(dgbench, "baseline=csu") if line["baseline"]} == {
        "erm": "-2.0",
        "dsu": "-1.5",
    }


def test_two_seeds_are_too_few_to_tell(dgbench, add):
    for seed in (0, 1):
        add_row(add, [10] * 3, seed, method="erm")
        add_row(add, [20 + seed] * 3, seed)
    assert "+10.5 (too few seeds to tell)" in markdown(dgbench)
    assert "vs erm" not in markdown(dgbench, "baseline=none")


def test_rules_side_by_side_show_what_test_data_adds(dgbench, add):
    add("a", 10, method="erm", oracle=11)
    add("a", 20, method="dsu", oracle=27, scores__last__metrics__accuracy=15)
    table = markdown(dgbench, "rule=all")
    assert "| dsu | 20.0 | 15.0 | 27.0 |" in table
    assert "| +7.0 | 1 |" in table
    assert "oracle vs erm | gain from test data" in table


def test_a_choice_is_made_per_target_on_validation_and_never_on_the_target(dgbench, add):
    for target, alpha, validation, score in [
        ("a", 0.1, 90, 1),
        ("a", 0.9, 80, 99),
        ("b", 0.1, 70, 99),
        ("b", 0.9, 75, 2),
    ]:
        add(target, score, config__method__alpha=alpha, scores__source_val__val_metrics__accuracy=validation)
    add("a", 0, config__method__alpha=0.5, status="diverged", scores={})
    assert {line["target"]: line["mean"] for line in lines(dgbench, "choose=method.alpha")} == {"a": "1.0", "b": "2.0"}
    table = markdown(dgbench, "choose=method.alpha")
    assert "a: chose alpha=0.1 by source validation, from 3 trials (1 without a score) on 1 seed." in table


def test_a_choice_by_holding_out_each_source_ignores_the_targets_part(dgbench, add):
    def part(score):
        return {"count": 1, "accuracy": score, "metrics": {"accuracy": score}}

    for alpha, outer, on_sources, on_target in [(0.1, 11, 60, 0), (0.9, 99, 50, 100)]:
        add("a", outer, config__method__alpha=alpha)
        for source, held in ("bc", "cb"):
            parts = {"a": part(on_target), held: part(on_sources)}
            add(
                "a",
                0,
                config__method__alpha=alpha,
                sources=[source],
                targets=["a", held],
                scores__source_val__parts=parts,
            )
    assert [line["mean"] for line in lines(dgbench, "choose=method.alpha", "choose_by=source_holdout")] == ["11.0"]


def test_a_choice_without_its_runs_says_which_to_add(dgbench, add):
    for alpha in (0.1, 0.9):
        add("a", 10, config__method__alpha=alpha)
    assert "'target=[a,b],[a,c]'" in dgbench.ok("report", "choose=method.alpha", "choose_by=source_holdout").out


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("rows=method.alhpa", "Did you mean method.alpha?"),
        ("fromat=csv", "Did you mean format?"),
        ("method=csu", "No run is left with method=csu"),
        ("baseline=csu", "baseline=csu has no run"),
        ("rows=target columns=target", "named twice"),
        ("plot=lines", "needs numbers"),
        ("plot=bars", "output=table.md"),
        ("plot=bars output=figure.png", "figure.md"),
        ("rule=all worst=true", "Add target"),
        ("experiment=csu_tabel1", "Did you mean csu_table1?"),
    ],
)
def test_mistakes(dgbench, add, arguments, hint):
    add("a", 10)
    assert hint in dgbench.refused("report", *arguments.split())


def parts(**scores):
    return {
        name.replace("_", "/"): {"count": 1, "accuracy": v, "metrics": {"accuracy": v}} for name, v in scores.items()
    }


def test_domains_and_severities_of_a_pooled_score_cross(dgbench, add, tmp_path):
    scores = parts(a=15, a_1=10, a_2=20, b=35, b_1=30, b_2=40, all_1=20, all_2=30)
    add("a", 25, domains=["a", "b"], targets=["a", "b"], sources=["clean"], scores__source_val__parts=scores)
    table = markdown(dgbench, "rows=part", "columns=severity")
    assert "| a | 10.0 | 20.0 | 15.0 | 1 |\n| b | 30.0 | 40.0 | 35.0 | 1 |\n| all | 20.0 | 30.0 | 25.0 | 1 |" in table
    assert {line["target"]: line["mean"] for line in lines(dgbench, "worst=true")}["worst"] == "15.0"
    dgbench.ok("report", "columns=severity", "plot=lines", "output=table.md")
    assert (tmp_path / "table-lines-severity.pdf").is_file()


def test_an_incomplete_row_has_no_worst_domain(dgbench, add):
    add("a", 25, targets=["a", "b"], sources=["c"], scores__source_val__parts=parts(a=10, b=40))
    assert "worst" not in [line["target"] for line in lines(dgbench, "worst=true")]


def test_rows_that_hold_out_different_domains_are_not_compared(dgbench, add):
    add_row(add, [10, 10, 90], method="erm")
    for target in "ab":
        add(target, 10, sources=["c"])
    table = markdown(dgbench)
    assert ("so it is not compared" in table, "vs erm" in table) == (True, False)


def test_a_line_across_tables_says_what_else_differs(dgbench, add):
    add_row(add, [10] * 3)
    add_row(add, [20] * 3, config__backbone__name="other", config__train__epochs=99)
    assert re.search(r"also differ in train.epochs \((3, 99|99, 3)\)", markdown(dgbench, "columns=backbone"))


def test_a_domain_named_average_keeps_its_own_column(dgbench, add):
    domains = ["average", "good"]
    for target, source, score in [(*domains, 10), (*domains[::-1], 80)]:
        add(target, score, domains=domains, sources=[source])
    assert "| conststyle | 10.0 | 80.0 | 45.0 |" in markdown(dgbench)


def test_a_choice_stays_within_one_version_of_the_data(dgbench, add):
    for alpha, version in [(0.1, "old"), (0.5, "new"), (0.9, "new")]:
        add("a", 10, config__method__alpha=alpha, provenance__data__b=version)
    assert len(lines(dgbench, "choose=method.alpha")) == 2


def test_a_baseline_with_one_domain_is_no_level_for_the_others(add, figure):
    add("a", 10, method="erm")
    for target in "abc":
        add(target, 50, method="csu")
    assert {(bar.get_y(), bar.get_height()) for bar in figure(plot="bars").axes[0].patches} == {(0, 10), (0, 50)}


@pytest.mark.parametrize(("plot", "along"), [("lines", "train.epochs"), ("bars", "target")])
def test_a_long_legend_stays_in_the_figure_and_off_its_panel(add, figure, plot, along):
    for number in range(25):
        add_row(add, [number] * 3, method=f"{'a_long_name_' * 6}{number}")
    drawn = figure(plot=plot, plot_along=along)
    drawn.draw_without_rendering()
    panel, legend = drawn.axes[0].get_window_extent(), drawn.axes[0].get_legend().get_window_extent()
    assert panel.width > 2 * drawn.dpi
    assert panel.x1 <= legend.x0 < legend.x1 <= drawn.bbox.x1
    assert 0 <= legend.y0 < legend.y1 <= drawn.bbox.y1


def test_names_replace_whole_methods_and_domains_and_stay_text(dgbench, add):
    for method in ("erm", "erm2", "csu+erm"):
        add_row(add, [10] * 3, method=method)
    table = markdown(dgbench, "names={erm:ERM,a:Art work,b:2}")
    assert "| Method | Art work | 2 | c | Average | vs ERM |" in table
    assert all(f"| {label} |" in table for label in ("ERM", "erm2", "CSU+ERM"))
    assert r"R\&D & " in dgbench.ok("report", "names={erm:'R&D'}", "format=latex").out
