"""Histories with several lines to an epoch, that end early, or that hold further names."""

import io
from itertools import pairwise

import pandas as pd
import pytest

from dgbench import api
from tests.support.reports import add_row, lines, markdown

NEWER = {"config__train__steps": None, "provenance__neutral": {"train.steps": None}}
EVERY_TEN_STEPS = {"config__train__eval_every": 10}


def history(epochs, loss=1.0, **more):
    return [
        {"epoch": epoch, "step": 10 * number, "train_loss": loss, "val_accuracy": 50, "seconds": 2.0, **more}
        for number, epoch in enumerate(epochs, start=1)
    ]


@pytest.mark.parametrize(
    ("settings", "epochs", "clock", "times"),
    [
        ({}, [1, 2, 3], "epoch", [1, 2, 3]),
        (EVERY_TEN_STEPS, [1, 1, 2], "step", [10, 20, 30]),
        (EVERY_TEN_STEPS, [1, 2, 3], "step", [10, 20, 30]),
        ({"config__train__epochs": None, "config__train__steps": 40}, [1, 2, 3], "step", [10, 20, 30]),
    ],
)
def test_curves_follow_the_runs_clock_and_end_with_the_first_seed(add, figure, settings, epochs, clock, times):
    add("a", 10, seed=0, history=history(epochs, loss=1, penalty=3), **settings)
    add("a", 10, seed=1, history=history([*epochs, epochs[-1] + 1], loss=2), **settings)
    loss, validation = figure(plot="curves").axes
    assert validation.get_xlabel() == clock
    assert loss.lines[0].get_xydata().tolist() == [[time, 1.5] for time in times]


def test_among_steps_a_run_that_recorded_none_is_said_to_be_left_out(add, figure):
    add("a", 10, method="erm")
    add("a", 10, history=history([1, 1]), **EVERY_TEN_STEPS)
    drawn = figure(plot="curves")
    assert (len(drawn.axes[0].lines), "left out" in drawn.get_supxlabel().replace("\n", " ")) == (1, True)


def test_the_held_out_accuracy_is_drawn_where_recorded_and_marked(add, figure):
    add("a", 10, method="erm", history=history([1, 2]))
    add("a", 10, history=history([1, 2], target_accuracy=40))
    held_out = figure(plot="curves").axes[2]
    assert "test data" in held_out.get_ylabel()
    assert [list(line.get_ydata()) for line in held_out.lines] == [[40, 40]]


def test_epochs_are_not_counted_by_lines(dgbench, add):
    add("a", 10, history=history([1, 1, 1, 2, 2, 2]))
    add("b", 10, history=history([1]), config__train__epochs=None, config__train__steps=10)
    means = {line["target"]: line["mean"] for line in lines(dgbench, "metric=seconds_per_epoch")}
    assert means == {"a": "6.0", "b": ""}


def test_the_page_names_the_chosen_step_of_a_run_that_counts_steps(dgbench, add):
    add("a", 10, history=history([1, 1, 2]), scores__source_val__step=20, **EVERY_TEN_STEPS)
    add("a", 10, method="erm", history=history([1, 2]), scores__source_val__epoch=1)
    page = dgbench.ok("report", "format=html").out
    assert ("chose step 20 of 30</li>" in page, "chose epoch 1 of 2</li>" in page) == (True, True)


def test_an_average_stands_at_the_mean_size_of_its_training_sets(dgbench, add):
    for target, size in zip("abc", (100, 200, 600), strict=True):
        add(target, 10, counts__train=size)
    assert "| method / train_images | 300 |" in markdown(dgbench, "columns=train_images")


def test_a_plot_along_the_rules_shows_each_of_them(add, figure):
    add("a", 10, scores__last__metrics__accuracy=20)
    (panel,) = figure(rule="all", plot="bars").axes
    assert [bar.get_height() for bar in panel.patches] == [10, 20]


def test_the_labels_of_many_boxes_stay_apart(add, figure):
    for method in ("erm", "csu", "dsu"):
        for seed in (0, 1):
            add_row(add, [10 + seed] * 3, seed, method=method)
    drawn = figure(plot="distribution")
    drawn.draw_without_rendering()
    boxes = [label.get_window_extent() for label in drawn.axes[0].get_xticklabels()]
    assert len(boxes) == 12
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))


def test_an_older_table_does_not_differ_in_a_newer_key(dgbench, add):
    add_row(add, [10] * 3)
    add_row(add, [20] * 3, config__backbone__name="other", **NEWER)
    assert "train.steps" not in markdown(dgbench, "columns=backbone")
    assert "train.steps" not in lines(dgbench)[0]


def test_the_tidy_frame_is_the_csv(dgbench, add):
    for seed in (0, 1):
        add_row(add, [10 + seed] * 3, seed, method="erm")
        add_row(add, [20] * 3, seed)
    frame, printed = api.results(), pd.read_csv(io.StringIO(dgbench.ok("report", "format=csv").out))
    assert list(frame) == list(printed)
    numbers = ["mean", "std", "n", "difference"]
    pd.testing.assert_frame_equal(frame[numbers], printed[numbers])
