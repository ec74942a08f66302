import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dgbench.training.assembly import Assembly
from dgbench.training.optimisers import RecipeOptimisers
from dgbench.training.schedule import Clock
from tests.support.people import DUKE, few_files, write_people
from tests.support.settings import run_for, settings_for

TINY = ["dataset=reid", "backbone=tiny_cnn", "budget=smoke", "target=dukemtmc", "device=cpu"]


@pytest.fixture
def people(dgbench, tmp_path):
    return write_people(tmp_path / "data", few_files())


@pytest.mark.parametrize(
    ("backbone", "recipe"), [("osnet", "csu_reid"), pytest.param("resnet50", "conststyle_reid", marks=pytest.mark.slow)]
)
def test_both_directions_run_end_to_end(dgbench, people, backbone, recipe):
    choices = [f"backbone={backbone}", f"recipe={recipe}", "backbone.weights=none", "budget=smoke", "train.epochs=1"]
    result = dgbench.train("dataset=reid", "method=csu", "method.p=1", "train.lr=0.001", *choices)
    assert sorted((*each["sources"], *each["targets"]) for each in dgbench.records()) == [
        ("dukemtmc", "market1501"),
        ("market1501", "dukemtmc"),
    ]
    for record in dgbench.records():
        score = record["scores"]["source_val"]
        assert score["accuracy"] == score["metrics"]["R1"] <= score["metrics"]["R5"] <= score["metrics"]["R10"]
        assert 0 < score["metrics"]["mAP"] <= 100
    assert "reid: mAP" in result.out
    assert dgbench.ok("report", "metric=R5", "format=csv").out.count(",R5,") == 3


@pytest.mark.slow
def test_training_raises_cross_dataset_map_on_markets_true_tree(dgbench, real_data, tmp_path):
    write_people(tmp_path / "data", real_data("file-lists/market1501.txt").read_text().split())
    command = [
        "dataset=reid",
        "recipe=conststyle_reid_released",
        "backbone=tiny_cnn",
        "budget=laptop",
        "dataset.image_size=[32,16]",
    ]
    command += ["method=erm", "target=dukemtmc", "train.optimizer=adam", "train.lr=0.01", "augment=none"]
    dgbench.train(*command)
    assembly = Assembly(run_for(*command))
    untrained = assembly.scorer.answers(assembly.method(training=False), assembly.target)
    before, after = (
        assembly.run.task.metrics(untrained, assembly.target),
        dgbench.record()["scores"]["source_val"]["metrics"],
    )
    assert after["mAP"] > before["mAP"] + 20


@pytest.mark.parametrize("method", ["random_erase+dropblock+mixstyle+conststyle", "rsc", "sagnet", "mixup", "ridg"])
def test_other_methods_train_under_the_triplet_recipe(dgbench, people, method):
    dgbench.train(*TINY, "recipe=conststyle_reid", f"method={method}")
    assert dgbench.record()["scores"]["last"]["metrics"]["mAP"] > 0


def test_selection_the_oracle_and_stored_predictions_agree(dgbench, people):
    dgbench.train(*TINY, "method=erm", "eval.metric=mAP", "eval.oracle=true", "train.epochs=5")
    record, stored = dgbench.record(), np.load(dgbench.file("predictions.npz"))
    assert record["scores"]["source_val"]["epoch"] == 1 + np.argmax([line["val_mAP"] for line in record["history"]])
    assert record["scores"]["oracle"]["metrics"]["mAP"] == max(line["target_mAP"] for line in record["history"])
    for rule, score in record["scores"].items():
        assert 100 * np.nanmean(stored[f"{rule}_average_precision"]) == pytest.approx(score["metrics"]["mAP"])
        assert 100 * np.mean(stored[f"{rule}_first_match"][stored["query"]] == 1) == pytest.approx(score["accuracy"])


def test_the_target_changes_no_weight(dgbench, people):
    dgbench.train(*TINY, "runs_dir=before")
    for path in (people / DUKE).rglob("010[12]_*"):
        path.unlink()
    dgbench.train(*TINY, "runs_dir=after")
    assert dgbench.weights("before") == dgbench.weights("after")
    assert dgbench.record("before")["score_id"] != dgbench.record("after")["score_id"]


def test_osnet_needs_its_file_but_for_a_smoke_test(dgbench, people, tmp_path):
    command = ["dataset=reid", "backbone=osnet", "method=erm", "target=dukemtmc", "budget=smoke"]
    assert "torchreid's model zoo" in dgbench.refused("train", *command, "budget=laptop")
    backbone = Assembly(run_for(*command, "seed=1")).method(training=True).network.backbone
    torch.save({**backbone.state_dict(), "classifier.weight": torch.zeros(1000, 512)}, tmp_path / "osnet.pth")
    loaded = Assembly(run_for(*command, "backbone.weights=osnet.pth")).method(training=True).network.backbone
    torch.testing.assert_close(loaded.state_dict(), backbone.state_dict())


@pytest.mark.parametrize(
    ("backbone", "last_map", "new_layers"),
    [("resnet50", (2048, 16, 8), 2048 * 512 + 3 * 512 + 513 * 10), ("osnet", (512, 16, 8), 513 * 10)],
)
def test_csus_recipe_gives_only_the_new_layers_the_higher_rate(people, backbone, last_map, new_layers):
    assembly = Assembly(
        run_for("dataset=reid", "method=erm", "target=dukemtmc", f"backbone={backbone}", "backbone.weights=none")
    )
    method, shapes = assembly.method(training=True), []
    optimisers = RecipeOptimisers(method, assembly.sources.settings, assembly.runtime)
    optimisers.set_learning_rate(assembly.clock(None).learning_rate(0))
    old, new = optimisers.optimisers["main"].param_groups
    assert (old["lr"], new["lr"], sum(each.numel() for each in new["params"])) == pytest.approx(
        (0.01, 0.05, new_layers)
    )
    network = method.network.eval()
    network.backbone.get_submodule(network.positions[5]).register_forward_hook(
        lambda *call: shapes.append(call[2].shape)
    )
    assert method.embed(network.example()[:1]).shape == (1, 512)
    assert shapes == [(1, *last_map)]


def test_conststyles_recipe_warms_up_decays_and_keeps_the_necks_shift_at_zero(dgbench, people):
    train = settings_for("dataset=reid", "recipe=conststyle_reid", "backbone.weights=none").train
    shares = [Clock.of(train, lambda _: 1).learning_rate(epoch) / 0.0035 for epoch in (0, 5, 10, 39, 40, 70)]
    assert shares == pytest.approx([0.01, 0.505, 1, 1, 0.1, 0.01])
    dgbench.train(*TINY, "recipe=conststyle_reid", "method=erm", "train.steps_per_epoch=5")
    state = load_file(dgbench.file("last.safetensors"))
    assert (state["network.neck.num_batches_tracked"], "network.head.bias" in state) == (15, False)
    assert not state["network.neck.bias"].any()


def test_bicubic_resizing_gives_other_pixels_and_another_run(people):
    runs = [run_for(*TINY, "dataset.image_size=48", f"dataset.resample={each}") for each in ("bilinear", "bicubic")]
    assert runs[0].id != runs[1].id
    assert not np.array_equal(*(run.data.decode(run.sources)[0].pixels for run in runs))


def test_its_model_is_evaluated_but_gives_no_labels(dgbench, people, tree):
    dgbench.train(*TINY, "method=erm")
    record = dgbench.record()
    run, score = f"run={record['run_id']}", record["scores"]["source_val"]["metrics"]["mAP"]
    assert f" {score:.1f} " in dgbench.ok("evaluate", run).out
    assert "per_image is not for" in dgbench.refused("evaluate", run, "per_image=each.csv")
    assert "needs cameras" in dgbench.refused("evaluate", run, "dataset=folder", f"dataset.path={tree}")
    assert "gives embeddings" in dgbench.refused("predict", run, f"images={tree}")
    assert "needs a classifier" in dgbench.refused("train", *TINY, "adapt=bn")
