"""Multi-label and regression: how their cells are read, and their metrics against scikit-learn's."""

import csv
import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from dgbench import api
from dgbench.tasks.multilabel import MultiLabel
from dgbench.tasks.regression import Regression
from tests.support.reports import lines
from tests.support.shapes import TASKS, quick, write_shapes

NAN = np.nan
MULTILABEL, REGRESSION = TASKS["multilabel"], TASKS["regression"]


@pytest.fixture
def table(dgbench):
    return write_shapes(dgbench.folder / "shapes", count=20)


@pytest.fixture
def held_out_labels(dgbench):
    """Trains on a table, and gives its run's id and the held-out images' labels as they were read."""

    def train(frame, *words):
        frame.to_csv("shapes/list.csv", index=False)
        (run,) = api.train(*quick("shapes/list.csv", 1), *words)
        with np.load(run.path.with_name("predictions.npz")) as stored:
            return SimpleNamespace(run=run, labels=stored["labels"], names=stored["class_names"].tolist())

    return train


@pytest.fixture
def refusal(dgbench):
    def refused(frame, *words):
        frame.to_csv("shapes/list.csv", index=False)
        return dgbench.refused("train", *quick("shapes/list.csv", 1), *words)

    return refused


def labelled(truth):
    return SimpleNamespace(annotations=lambda: np.asarray(truth, float))


def with_facts(task, **facts):
    task.facts = facts
    return task


# Multi-label


def test_ticks_zeros_words_and_lists_are_the_same_labels(table, held_out_labels):
    expected, columns = table[table.domain == "c"][["bar", "square"]].to_numpy(), ["bar", "square"]
    key = "dataset.columns.label=[bar,square]"
    plain = held_out_labels(table, "task=multilabel", key)
    assert np.array_equal(plain.labels, expected)
    for yes, no in (("x", ""), ("TRUE", "FALSE"), ("1.0", "0.0"), ("1", "-1")):
        other = table.assign(**{name: table[name].map({1: yes, 0: no}) for name in columns})
        assert held_out_labels(other, "task=multilabel", key).run.id == plain.run.id
    lists = [[name for name in reversed(columns) if row[name]] for _, row in table.iterrows()]
    for cells, *words in (
        (["|".join(each) for each in lists],),
        (lists,),
        ([str(np.array(each)) for each in lists],),
        (["; ".join(each) for each in lists], 'dataset.label_separator=";"'),
    ):
        assert held_out_labels(table.assign(label=cells), "task=multilabel", *words).run.id == plain.run.id


def test_blanks_and_minus_one_beside_zeros_need_a_key_each(table, held_out_labels, refusal):
    table = table.astype({"bar": object})
    table.loc[[0, 58], "bar"], table.loc[[1, 59], "bar"] = "", "-1"
    assert "dataset.blanks=negative dataset.uncertain=negative" in refusal(table, *MULTILABEL)
    assert "dataset.uncertain" in refusal(table, *MULTILABEL, "dataset.blanks=ignore")
    read = held_out_labels(table, *MULTILABEL, "dataset.blanks=negative", "dataset.uncertain=ignore")
    assert np.array_equal(read.labels[-2:, 1], [0, NAN], equal_nan=True)
    table.loc[5, "bar"] = "perhaps"
    assert "a/images/05.png: bar is 'perhaps'" in refusal(table, *MULTILABEL)
    assert "label_separator" in refusal(table.assign(label=["cat, dog", "cat"] * 30), "task=multilabel")


def test_what_is_not_known_is_not_taken_for_healthy(table, held_out_labels, refusal):
    ticks = table.assign(bar=table.bar.map({1: "x", 0: ""}), square=table.square.map({1: "x", 0: ""}))
    ticks.loc[59, "bar"] = "NA"
    assert np.isnan(held_out_labels(ticks, *MULTILABEL).labels[-1]).tolist() == [False, True]
    lists = table.assign(label=["a|b", "", "b"] * 19 + ["N/A", "?", ""])
    assert "dataset.missing" in refusal(lists, "task=multilabel")
    read = held_out_labels(lists, "task=multilabel", 'dataset.missing=["?"]')
    assert np.array_equal(read.labels[-3:], [[NAN, NAN], [NAN, NAN], [0, 0]], equal_nan=True)
    assert "names no labels" in refusal(table.assign(label=["[1, 0]", "[0, 1]"] * 30), "task=multilabel")
    assert "is '?'" in refusal(table.assign(label=[*table.bar[:-1], "?"]), "task=multilabel")


def test_a_label_that_no_source_has_gets_no_probability_and_one_of_one_class_no_score(dgbench, table, held_out_labels):
    is_held_out = table.domain == "c"
    table = table.assign(new=(is_held_out & (table.square == 1)).astype(int), bar=table.bar * ~is_held_out)
    read = held_out_labels(table, "task=multilabel", "dataset.columns.label=[square,bar,new]")
    scores, warnings = read.run.metrics, " ".join(read.run.record["warnings"])
    assert read.names == ["square", "bar"]
    assert scores["auroc/bar"] is None
    assert all(scores[name] == scores[f"{name}/square"] for name in ("auroc", "mAP", "macro_f1"))
    assert "No training image has the label new" in warnings
    assert "of c all have, or all lack, the label bar" in warnings
    header = dgbench.ok("predict", f"run={read.run.id}", "images=shapes/c/images").out.splitlines()[0]
    assert header == "image,prediction,p(square),p(bar),problem"


@pytest.mark.parametrize("scale", [1, 1000])
def test_multilabel_metrics_are_scikit_learns_over_the_known_cells(scale):
    random = np.random.default_rng(0)
    truth = random.choice([0, 1, NAN], (300, 3), p=[0.6, 0.3, 0.1])
    logits = (scale * (random.normal(size=truth.shape) + np.nan_to_num(truth)).round(1)).astype(np.float32)
    task = with_facts(MultiLabel(), labels=["a", "b", "c"])
    task.facts |= task.facts_of_validation(logits, labelled(truth))
    pairs = [(true[~np.isnan(true)], own[~np.isnan(true)]) for true, own in zip(truth.T, logits.T, strict=True)]
    best_f1 = [max(metrics.f1_score(true, own >= cut) for cut in np.unique(own)) for true, own in pairs]
    ours = task.metrics(logits, labelled(truth))
    assert ours["auroc"] == pytest.approx(100 * np.mean([metrics.roc_auc_score(*each) for each in pairs]))
    assert ours["mAP"] == pytest.approx(100 * np.mean([metrics.average_precision_score(*each) for each in pairs]))
    assert ours["macro_f1"] == pytest.approx(100 * np.mean(best_f1))


def test_without_a_positive_in_validation_the_threshold_is_a_half():
    task = with_facts(MultiLabel(), labels=["a"])
    task.facts |= task.facts_of_validation(np.array([[-3], [2]], np.float32), labelled([[0], [0]]))
    assert task.exported(["a"])["thresholds"] == [0.5]


@pytest.mark.parametrize(("task", "at_zero"), [(MultiLabel(), np.log(2)), (Regression(), 1)])
def test_the_loss_is_a_mean_over_known_cells_and_zero_without_any(task, at_zero):
    logits = torch.zeros(2, 2, requires_grad=True)
    assert task.image_losses(logits, torch.tensor([[1, NAN], [1, 1]]), None, 0).mean().item() == pytest.approx(at_zero)
    nothing = task.image_losses(logits, torch.full((2, 2), NAN), None, 0).mean()
    assert nothing.item() == 0
    assert not torch.autograd.grad(nothing, logits)[0].any()


# Regression


def test_regression_metrics_are_scikit_learns_and_several_are_standardised():
    random = np.random.default_rng(0)
    truth = random.normal(size=(50, 2)) * [1e-4, 100]
    said = (truth + random.normal(size=truth.shape) * [1e-4, 10]).astype(np.float32)
    task = with_facts(Regression(), targets=["tiny", "large"], means=[0, 0], deviations=[1e-4, 100])
    ours, maes = task.metrics(said, labelled(truth)), metrics.mean_absolute_error(truth, said, multioutput="raw_values")
    assert [ours["mae/tiny"], ours["mae/large"]] == pytest.approx(maes, rel=1e-9)
    assert ours["mae"] == pytest.approx(np.mean(maes / [1e-4, 100]))
    assert ours["rmse/tiny"] == pytest.approx(metrics.root_mean_squared_error(truth[:, 0], said[:, 0]), rel=1e-9)
    assert ours["pearson_r/tiny"] == pytest.approx(stats.pearsonr(truth[:, 0], said[:, 0])[0])
    assert task.metrics(said, labelled(np.ones((50, 2))))["pearson_r"] is None


def test_the_unit_changes_no_weight_and_tables_show_small_errors(dgbench, table, held_out_labels):
    plain = held_out_labels(table, *REGRESSION).run
    tiny = held_out_labels(table.assign(area=-table.area * 2.0**-24), *REGRESSION, "runs_dir=tiny").run
    mirrored = held_out_labels(table.assign(area=-table.area), *REGRESSION).run
    assert tiny.metrics["mae"] == pytest.approx(mirrored.metrics["mae"] * 2.0**-24, rel=1e-4)
    assert f" {tiny.metrics['mae']:.8f} " in dgbench.ok("report", "runs_dir=tiny").out
    assert plain.record["config"]["augment"]["name"] == "none"
    (row,) = csv.DictReader(
        io.StringIO(dgbench.ok("predict", f"run={mirrored.id}", "images=shapes/c/images/00.png").out)
    )
    assert float(row["prediction"]) < -900


def test_lower_is_better_in_selection_bold_type_and_the_worst_domain(dgbench, table):
    dgbench.train("-m", *quick("shapes/list.csv", 3), *REGRESSION, "method=erm,mixup", "target=all")
    for record in dgbench.records():
        assert record["scores"]["source_val"]["val_metrics"]["mae"] == min(
            each["val_mae"] for each in record["history"]
        )
    means = {(each["method"], each["target"]): float(each["mean"]) for each in lines(dgbench, "worst=true")}
    assert means["erm", "worst"] == max(means["erm", name] for name in "abc")
    latex = dgbench.ok("report", "format=latex").out
    assert rf"\textbf{{{min(means['erm', 'a'], means['mixup', 'a']):.1f}}}" in latex
    assert "MAE on" in latex
    assert "Lower is better." in latex


def test_several_targets_get_a_column_each_and_a_constant_no_r(dgbench, table, held_out_labels):
    run = held_out_labels(table.assign(fixed=7), "task=regression", "dataset.columns.label=[area,fixed]").run
    assert (run.metrics["mae/fixed"], run.metrics["pearson_r/fixed"]) == (0, None)
    assert dgbench.ok("predict", f"run={run.id}", "images=shapes/c/images").out.startswith("image,area,fixed,problem")
    assert [float(each["mean"]) for each in lines(dgbench, "metric=mae/area") if each["mean"]] == [
        run.metrics["mae/area"]
    ]


def test_numbers_as_spreadsheets_write_them(table, held_out_labels, refusal):
    halves = table.assign(area=table.area + 0.5)
    commas = halves.assign(area=halves.area.astype(str).str.replace(".", ","))
    assert held_out_labels(commas, *REGRESSION).run.id == held_out_labels(halves, *REGRESSION).run.id
    assert "thousands" in refusal(table.assign(area=table.area.map("{:,}".format)), *REGRESSION)
    around_1000 = table.assign(area=table.area - 60)
    points = around_1000.area.map("{:,}".format).str.replace(",", ".")
    assert "thousands" in refusal(table.assign(area=points), *REGRESSION)
    eighths = np.resize(["1.125", "2", "2.375"], len(table))
    assert set(held_out_labels(table.assign(area=eighths), *REGRESSION).labels[:, 0]) == {1.125, 2, 2.375}
    for mark, message in ((">90", "no plain number"), ("-999", "may be a value"), ("-1", "may be a value")):
        marked = table.assign(area=[*table.area[:-2], "NA", mark])
        assert message in refusal(marked, *REGRESSION)
    marked = table.assign(area=[*table.area[:-2], "?", "-999.0"])
    assert '["?","-999.0"]' in refusal(marked, *REGRESSION, 'dataset.missing=["?"]')
    read = held_out_labels(marked, *REGRESSION, 'dataset.missing=["?",-999]')
    assert read.labels[:, 0].tolist() == table.area[-20:-2].tolist()
    assert "task=segmentation" in refusal(table, *REGRESSION, "dataset.mask_ignore=255")


def test_a_new_table_is_scored_on_the_column_that_was_learnt(dgbench, table, held_out_labels):
    run = held_out_labels(table, *REGRESSION).run
    table[table.domain == "c"].assign(label=0, patient=range(20)).to_csv("shapes/new.csv", index=False)
    new = ["dataset=folder", "dataset.path=shapes/new.csv", "dataset.columns.group=patient", "output=scores.csv"]
    dgbench.ok("evaluate", f"run={run.id}", *new)
    (line,) = csv.DictReader((dgbench.folder / "scores.csv").open())
    assert float(line["mae"]) == pytest.approx(run.metrics["mae"])


@pytest.mark.parametrize(("more", "augmentation"), [("", "none"), (", override /augment: flip_zoom", "flip_zoom")])
def test_an_own_recipe_augments_a_measurement_only_if_it_says_so(dgbench, more, augmentation):
    (dgbench.folder / "recipe").mkdir()
    text = f"# @package _global_\ndefaults: [finetune, _self_{more}]\nrecipe: {{name: mine}}"
    (dgbench.folder / "recipe/mine.yaml").write_text(text)
    printed = dgbench.train("--config-dir", ".", "task=regression", "recipe=mine", "print_config=true").out
    assert f"augment:\n  name: {augmentation}" in printed
