"""A task of one's own is one Python file and one YAML file."""

import pytest

from dgbench import UserError, load
from tests.support.reports import lines

TASK = """
from dgbench.tasks.classification import Classification

class Focal(Classification):
    def __init__(self, gamma):
        self.gamma = gamma

    def image_losses(self, logits, labels, class_weights, smoothing):
        losses = super().image_losses(logits, labels, class_weights, smoothing)
        return (1 - (-losses).exp()) ** self.gamma * losses

    def metrics(self, answers, images, names=None):
        top_two = (answers.argsort(1)[:, -2:] == images.labels[:, None]).any(1)
        metrics = super().metrics(answers, images) | {"top_two": 100 * float(top_two.mean())}
        return {name: metrics[name] for name in names or metrics}
"""
YAML = """
name: focal
_target_: focal.Focal
metrics: [top_two, accuracy]
shown: [top_two, accuracy]
gamma: 2
"""


@pytest.fixture
def focal(tmp_path, small):
    (tmp_path / "own/task").mkdir(parents=True)
    (tmp_path / "own/focal.py").write_text(TASK)
    (tmp_path / "own/task/focal.yaml").write_text(YAML)
    return [*small, "method=erm", "--config-dir", "own", "task=focal"]


def test_its_loss_trains_under_an_id_and_in_a_row_of_its_own(dgbench, small, focal):
    dgbench.train(*small, "method=erm")
    dgbench.train("-m", *focal, "eval.metric=accuracy", "task.gamma=0,2")
    records = {each["config"]["task"].get("gamma"): each for each in dgbench.records()}
    losses = {gamma: each["history"][0]["train_loss"] for gamma, each in records.items()}
    assert losses[None] == pytest.approx(losses[0])
    assert losses[2] < losses[0]
    assert len({each["run_id"] for each in records.values()}) == 3
    assert [line["n"] for line in lines(dgbench) if line["mean"]] == ["1"] * 3


def test_its_metric_selects_and_is_reported_and_its_model_loads_only_with_own_code(dgbench, focal):
    assert "top two on the held-out domain" in dgbench.train(*focal).out
    record = dgbench.record()
    run, score = record["run_id"], record["scores"]["source_val"]
    assert score["val_metrics"]["top_two"] == max(line["val_top_two"] for line in record["history"])
    (line,) = (each for each in lines(dgbench) if each["mean"])
    assert (line["metric"], float(line["mean"])) == ("top_two", pytest.approx(score["metrics"]["top_two"]))

    assert "own_code=FOLDER" in dgbench.refused("evaluate", f"run={run}")
    with pytest.raises(UserError, match="own_code=FOLDER"):
        load(run)
    assert "top_two" in dgbench.ok("evaluate", f"run={run}", "own_code=own").out
    assert load(run, own_code="own").task.gamma == 2
