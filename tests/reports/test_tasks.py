"""A task whose metric is an error in the label's own unit, and which has no accuracy."""

import json

import pytest

from dgbench.reports.choice import final_commands
from dgbench.runs.record import Record
from tests.support.reports import lines, markdown


@pytest.fixture
def measure(add):
    def write(target, error, validation=1.0, **changes):
        file = add(target, 0, dataset="ages", **changes)
        record = Record.load(file).model_dump()
        record["task"] = {"name": "ages", "shown": ["mae"], "errors": ["mae"]}
        record["config"]["eval"]["metric"] = "mae"
        record["history"] = [{"epoch": 1, "train_loss": 1, "val_mae": validation}]
        scores = {"metrics": {"mae": error}, "val_metrics": {"mae": validation}, "accuracy": None, "val_accuracy": None}
        record["scores"] = {"source_val": record["scores"]["source_val"] | scores}
        file.write_text(json.dumps(record))
        return Record.load(file)

    return write


def test_the_lowest_error_is_bold_and_the_highest_is_the_worst_domain(dgbench, measure):
    for method, errors in {"erm": (4, 5, 9), "csu": (1, 2, 3)}.items():
        for target, error in zip("abc", errors, strict=True):
            measure(target, error, method=method)
    table = dgbench.ok("report", "format=latex", "worst=true").out
    assert r"CSU & \textbf{1.00} & \textbf{2.00} & \textbf{3.00} & \textbf{2.00} & \textbf{3.00} & $-$4.00 \\" in table
    assert r"\caption{MAE on ages with" in table


@pytest.mark.parametrize("changes", [["choose=train.lr"], ["choose=train.lr", "rule=training_domain"]])
def test_the_lowest_validation_error_is_chosen_and_never_an_undefined_one(dgbench, measure, changes):
    for rate, validation in ((1, 3), (2, 2), (3, None)):
        measure("a", 10 * rate, validation, config__train__lr=rate, provenance__split="DomainBed's")
    assert [line["mean"] for line in lines(dgbench, *changes)] == ["20.0"]


def test_the_final_command_is_that_of_the_lowest_error(measure):
    runs = [measure("a", 0, lr, config__train__lr=lr, provenance__overrides=[f"train.lr={lr}"]) for lr in (3, 0.25)]
    (advice,) = final_commands(runs)
    assert "train.lr=0.25 is best on source validation (0.25)" in advice
    assert advice.endswith("To train it on all domains:\n  dgbench train train.lr=0.25 target=none")


def test_beside_another_task_each_has_its_own_metric(dgbench, add, measure):
    add("a", 70)
    measure("a", 3)
    assert {line["metric"]: line["mean"] for line in lines(dgbench)} == {"accuracy": "70.0", "mae": "3.0"}
    assert "ages: mae on the held-out domain\n" in markdown(dgbench)


def test_its_curves_are_of_its_own_metric(measure, figure):
    measure("a", 3, validation=2.5)
    _, validation = figure(plot="curves").axes
    assert (validation.get_ylabel(), list(validation.lines[0].get_ydata())) == ("validation mae", [2.5])
