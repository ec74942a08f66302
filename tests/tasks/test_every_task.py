"""Multi-label, regression and segmentation, each from a table to a report, predictions and an ONNX file."""

import csv
import html
import io
import json
import re

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from dgbench import api, load
from tests.support.commands import CHECKOUT, wait_until
from tests.support.pretrained import write_tiny_weights
from tests.support.reports import lines
from tests.support.shapes import SIDE, TASKS, quick, write_shapes

every_task = pytest.mark.parametrize("task", TASKS)
METRICS = {"multilabel": "auroc", "regression": "mae", "segmentation": "dice"}


@pytest.fixture
def table(dgbench):
    return write_shapes(dgbench.folder / "shapes")


def words(task, epochs=2):
    return [*quick("shapes/list.csv", epochs), *TASKS[task]]


@every_task
def test_it_learns_and_is_reported_evaluated_and_exported(dgbench, table, task):
    dgbench.train(*words(task, epochs=12))
    record, metric = dgbench.record(), METRICS[task]
    run, score = f"run={record['run_id']}", record["scores"]["source_val"]["metrics"][metric]
    assert score < 0.4 * table.area.std() if task == "regression" else score > 85
    assert [(each["metric"], float(each["mean"])) for each in lines(dgbench) if each["mean"]] == [(metric, score)]
    assert ("The worst masks" in dgbench.ok("report", "format=html").out) == (task == "segmentation")

    dgbench.ok("evaluate", run, "output=scores.csv", "per_image=each.csv")
    (line,) = csv.DictReader((dgbench.folder / "scores.csv").open())
    measured = record["scores"]["source_val"]["metrics"]
    assert {name: float(line[name]) for name in measured} == pytest.approx(measured)
    assert len((dgbench.folder / "each.csv").read_text().splitlines()) == 41

    dgbench.ok("export", run, "output=model.onnx")
    session, model = onnxruntime.InferenceSession("model.onnx"), load(record["run_id"])
    about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    images = torch.stack([model.preprocess(f"shapes/{path}") for path in table.path[-4:]])
    (outputs,) = session.run(None, {"images": images.numpy()})
    if task == "segmentation":
        dgbench.ok("predict", run, "images=shapes/c", "output=masks")
        masks = [np.asarray(Image.open(f"masks/images/{index}.png")) for index in range(36, 40)]
        assert np.array_equal(np.array(about["mask_values"])[outputs.argmax(1)], masks)
        assert len(list((dgbench.folder / "masks").rglob("*.png"))) == 40  # the true masks are no images to label
        return
    rows = list(csv.DictReader(io.StringIO(dgbench.ok("predict", run, "images=shapes/c/images").out)))[-4:]
    if task == "regression":
        assert outputs[:, 0] == pytest.approx([float(row["prediction"]) for row in rows], rel=1e-5)
        assert outputs[:, 0] == pytest.approx(table.area[-4:], abs=40)
    else:
        probabilities = 1 / (1 + np.exp(-outputs))
        assert probabilities[:, 1] == pytest.approx([float(row["p(bar)"]) for row in rows], abs=1e-4)
        said = ["|".join(np.array(about["classes"])[each >= about["thresholds"]]) for each in probabilities]
        assert said == [row["prediction"] for row in rows]


@pytest.mark.slow
@every_task
def test_a_killed_run_ends_as_an_unbroken_one(dgbench, table, task):
    command = ["train", *words(task, epochs=5), "method=csu", "augment=flip_pad", "eval.oracle=true"]
    unbroken, process = dgbench.start(*command, "runs_dir=unbroken"), dgbench.start(*command)
    wait_until(lambda: any(each["history"] for each in dgbench.records()), process)
    process.kill()
    process.wait()
    assert "resuming" in dgbench.finish(dgbench.start(*command)).err
    assert dgbench.finish(unbroken).code == 0
    assert dgbench.weights() == dgbench.weights("unbroken")
    assert dgbench.record()["scores"] == dgbench.record("unbroken")["scores"]


@every_task
def test_the_held_out_labels_change_no_weight_and_a_sources_do(dgbench, table, task):
    def trained_with(changed):
        rows, other = table.domain == changed, table.copy()
        for column in ("square", "bar", "area", "mask"):
            other.loc[rows, column] = np.roll(table[column][rows], 1)
        other.loc[rows, "area"] *= 3
        other.to_csv("shapes/list.csv", index=False)
        dgbench.train(*words(task, epochs=1), f"runs_dir={changed}")
        return dgbench.record(changed)["run_id"], dgbench.weights(changed)

    plain = trained_with("nothing")
    assert trained_with("c") == plain
    assert all(one != other for one, other in zip(trained_with("a"), plain, strict=True))


@every_task
def test_a_sweep_on_a_dataframe_from_python(dgbench, table, task):
    frame = table.assign(path="shapes/" + table.path, mask="shapes/" + table["mask"])
    runs = api.train(*words(task, epochs=1)[2:], "seed=0,1", dataset=frame)
    cells = api.results()
    assert cells["mean"].tolist() == [pytest.approx(np.mean([run.metrics[METRICS[task]] for run in runs]))]
    assert METRICS[task] in repr(runs[0])


@pytest.mark.slow
@every_task
def test_fit_ships_a_model_that_its_card_can_call(dgbench, table, task):
    weights = write_tiny_weights(dgbench.folder / "tiny.safetensors")
    small = f"backbone: tiny_cnn, dataset.image_size: {SIDE}, method: erm"
    (dgbench.folder / "fit.yaml").write_text(f"""
candidates:
  - {{name: probe, gflops: 0.01, keys: {{recipe: probe, {small}, backbone.weights: {weights}}}}}
  - {{name: U-Net, gflops: 0.01, keys: {{{small}, train.epochs: 1}}, label_kinds: [mask]}}
""")
    dgbench.ok("fit", "--config-dir", ".", "images=shapes/list.csv", *TASKS[task])
    fit, card = json.loads((dgbench.folder / "model/fit.json").read_text()), dgbench.folder / "model/card.html"
    assert (fit["metric"], fit["chosen"]) == (METRICS[task], "U-Net" if task == "segmentation" else "probe")
    assert fit["low"] <= fit["expected"] <= fit["high"]
    names = {}
    exec(html.unescape(re.search(r'<pre id="onnx">(.*?)</pre>', card.read_text(), re.DOTALL)[1]), names)
    model, answer = load("model"), names["label"]("shapes/c/images/01.png")
    (expected,) = model(model.preprocess("shapes/c/images/01.png")[None]).detach().numpy()
    if task == "segmentation":
        assert np.mean(answer == expected.argmax(0)) > 0.99
    else:
        assert answer == pytest.approx(dict(zip(model.classes, expected, strict=True)), rel=1e-3, abs=1e-3)
        assert fit["expected"] < 0.5 * table.area.std() if task == "regression" else fit["expected"] > 90


@every_task
@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("method=irm", "IRM does not suit"),
        ("method=csu+rsc", "RSC does not suit"),
        ("train.class_weights=balanced", "one class"),
        ("train.balance=class", "train.balance=domain"),
        ("adapt=tent", "Leave out adapt"),
    ],
)
def test_what_needs_a_class_is_refused_before_training(dgbench, table, task, key, message):
    assert message in dgbench.refused("train", *words(task), key)


def test_an_own_loss_is_not_taken_to_suit_other_labels_unless_it_says_so(dgbench, table):
    (dgbench.folder / "method").mkdir()
    (dgbench.folder / "method/mine.yaml").write_text("{name: mine, _target_: mine.Mine}")
    code = """
from dgbench.methods.mixup import Mixup

class Mine(Mixup):
    def __init__(self, context):
        super().__init__(context, 0.2)
"""
    (dgbench.folder / "mine.py").write_text(code)
    command = [*words("multilabel", 1), "method=mine", "--config-dir", "."]
    assert "label_kinds" in dgbench.refused("train", *command)
    (dgbench.folder / "mine.py").write_text(code + '\n    label_kinds = ("row",)\n')
    dgbench.train(*command)


def test_a_wrong_task_names_the_right_one(dgbench, table, tree):
    def refusal(path, *more):
        return dgbench.refused("train", *quick(path), *more)

    assert "task=multilabel" in refusal("shapes/list.csv", "dataset.columns.label=[square,bar]")
    assert "task=regression" in refusal("shapes/list.csv", "dataset.columns.label=area")
    assert "task=segmentation" in refusal("shapes/list.csv")
    assert "task=segmentation" in refusal("shapes")
    assert "dataset.columns.label=[square,bar" in refusal("shapes/list.csv", "task=multilabel")
    assert "have a class each" in refusal(tree, "task=regression")
    assert "has no masks" in refusal(tree, "task=segmentation")


def test_data_check_reads_the_masks(dgbench, table):
    command = ["data", "check", "folder", "dataset.path=shapes", "task=segmentation"]
    assert "Unreadable images: none" in dgbench.ok(*command).out
    (dgbench.folder / "shapes/b/masks/03.png").write_bytes(b"")
    assert "b/masks/03.png" in dgbench.refused(*command)


def test_a_task_with_labels_of_a_new_kind_needs_no_change_to_dgbench(dgbench, table):
    example = CHECKOUT / "examples/own_task"
    table.assign(label=np.where(table.square, "350", "10")).to_csv("shapes/list.csv", index=False)
    dgbench.train(*quick("shapes/list.csv", 6), "task=angle", "--config-dir", example)
    record = dgbench.record()
    assert record["scores"]["source_val"]["metrics"]["degrees_off"] < 10
    out = dgbench.ok("predict", f"run={record['run_id']}", "images=shapes/c/images/00.png", f"own_code={example}").out
    assert float(next(csv.DictReader(io.StringIO(out)))["degrees"]) == pytest.approx(350, abs=12)
