"""What a table says where its numbers alone would mislead."""

from tests.support.reports import add_row, markdown


def test_a_value_chosen_for_one_held_out_set_is_not_offered_for_another(dgbench, add):
    for alpha in (0.1, 0.9):
        add("a", 50, config__method__alpha=alpha, provenance__overrides=[f"method.alpha={alpha}"])
    add("b", 50, config__method__alpha=0.9)
    table = markdown(dgbench, "choose=method.alpha")
    assert "dgbench train" not in table
    assert "repeat its whole sweep" in table
    assert "from only 1 of the 2 trials" in table


def test_rounding_is_not_taken_for_a_spread_between_seeds(dgbench, add):
    for seed, right in enumerate((1001, 1203, 1407)):
        add_row(add, [100 * right / 1670] * 3, seed, method="erm")
        add_row(add, [100 * (right + 3) / 1670] * 3, seed)
    assert "+0.2 (the same for every seed)" in markdown(dgbench)


def test_a_baseline_that_trained_otherwise_is_pointed_out(dgbench, add):
    add_row(add, [10] * 3, method="erm", config__train__epochs=1)
    add_row(add, [40] * 3)
    assert "is compared with erm train.epochs=1, which trained otherwise" in markdown(dgbench)


def test_an_oracle_score_at_another_alpha_is_marked(dgbench, add):
    for alpha in (0.5, 1):
        add("a", 50, oracle=50, config__method__alpha=alpha, config__method__selection_alpha=0.5)
    table = markdown(dgbench, "rule=all", "target=a")
    assert table.count("see the notes") == 1
    assert "conststyle alpha=1: the oracle score is at selection_alpha=0.5" in table


def test_of_an_edited_method_the_latest_is_named_and_can_be_kept_beside_its_baseline(dgbench, add):
    add("a", 10, method="erm")
    for finished, code in enumerate(("ff00", "aa00")):
        add("a", 20, method="mine", provenance__code__method_source=code, provenance__finished=finished)
    table = markdown(dgbench)
    assert "method.code=aa00 keeps only the latest" in table
    assert ("fill the row mine code=aa00" in table, "fill the row mine code=ff00" in table) == (True, False)
    kept = markdown(dgbench, "method.code=aa00")
    assert (kept.count("| mine |"), kept.count("| erm |"), "ff00" in kept) == (1, 1, False)


def test_a_filters_value_that_no_run_has_is_warned_of(dgbench, add):
    add("a", 10, method="erm")
    add("a", 20)
    assert "Did you mean conststyle?" in dgbench.ok("report", "method=erm,conststyl").err


def test_latex_holds_no_commands(dgbench, add):
    add("a", 10)
    assert "dgbench train" in markdown(dgbench)
    assert "dgbench train" not in dgbench.ok("report", "format=latex").out


def test_variants_of_the_baseline_are_compared_with_its_plain_row(dgbench, add):
    add_row(add, [10] * 3)
    add_row(add, [12] * 3, config__method__average="barycentre", provenance__changed=["method.average"])
    assert "| 12.0 | +2.0 (too few" in markdown(dgbench, "baseline=conststyle")


def test_a_folders_path_is_shown_only_where_its_name_is_not_enough(dgbench, add):
    add("a", 10, dataset="folder", config__dataset__path="/home/someone/birds")
    latex = dgbench.ok("report", "format=latex").out
    assert "on birds with" in latex
    assert "someone" not in latex
    add("a", 10, dataset="folder", config__dataset__path="/mnt/birds", domains=["a", "x", "y"])
    table = markdown(dgbench)
    assert "folder /home/someone/birds:" in table
    assert "folder /mnt/birds:" in table


def test_each_version_of_an_edited_method_has_its_own_choice(dgbench, add):
    for code in ("ff00", "aa00"):
        for alpha in (0.1, 0.9):
            add("a", 20, method="mine", config__method__alpha=alpha, provenance__code__method_source=code)
    table = markdown(dgbench, "choose=method.alpha")
    assert all(f"mine code={code}, a: chose alpha=" in table for code in ("ff00", "aa00"))


def test_a_stopped_run_says_so_and_gets_its_command(dgbench, add):
    add("a", 10, status="stopped", error="stopped by Ctrl-C", scores={})
    table = markdown(dgbench, "target=a")
    assert ("| stopped |" in table, "seed 0: stopped by Ctrl-C." in table, "dgbench train" in table) == (True,) * 3


def test_runs_that_lack_a_score_share_one_note(dgbench, add):
    for seed in (0, 1):
        add_row(add, [10] * 3, seed, method="erm")
        add_row(add, [20] * 3, seed)
    assert markdown(dgbench, "rule=oracle").count("no oracle score") == 1
    assert markdown(dgbench, "metric=memory_mb").count("is undefined") == 1

    add("a", 30, oracle=40, config__budget="laptop")  # in another table
    table = markdown(dgbench, "rule=all")
    assert (table.count("no oracle score"), table.count("eval.oracle=true records")) == (1, 1)
    assert "fill the row erm" not in table

    add_row(add, [30] * 3, method="dsu", oracle=40)
    table = markdown(dgbench, "rule=all")
    assert (table.count("no oracle score"), "erm, conststyle: no oracle score." in table) == (1, True)
    assert "fill the row erm" in table
