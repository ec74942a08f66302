import csv
import io
import shlex
import shutil

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from dgbench import api, load
from dgbench.methods import Method
from dgbench.reports.names import pretraining_note
from dgbench.runs.tensors import save_checked
from dgbench.tasks.classification import fit_temperature
from dgbench.tasks.metrics import accuracy_interval


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(20_000, 4)
    labels = torch.distributions.Categorical(logits=logits).sample()
    assert fit_temperature(3 * logits.numpy(), labels.numpy()) == pytest.approx(3, rel=0.03)


def test_eight_images_without_a_mistake_justify_nine_tenths():
    labels = torch.arange(8) % 2
    logits = torch.eye(2)[labels]
    assert (logits / fit_temperature(logits.numpy(), labels.numpy())).softmax(1).max().item() == pytest.approx(
        0.9, abs=1e-3
    )


def test_the_interval_is_wilsons_and_groups_widen_it():
    right = np.arange(200) < 150
    assert accuracy_interval(right) == pytest.approx(100 * np.array(binomtest(150, 200).proportion_ci(method="wilson")))
    low, high = accuracy_interval(right, groups=np.arange(200) // 25)
    assert low < 40
    assert high > 90
    assert accuracy_interval(np.ones(200, bool), groups=np.arange(200) // 25)[0] < 70


def test_the_interval_over_groups_covers_the_truth():
    random, groups, covered = np.random.default_rng(0), np.arange(600) // 30, 0
    for _ in range(400):
        low, high = accuracy_interval(random.random(600) < random.beta(4, 1, 20)[groups], groups)
        covered += low <= 80 <= high
    assert 0.92 < covered / 400 < 0.99


def test_load_and_predict_give_the_same_calibrated_confidence(dgbench, erm, tree):
    run, file = erm["run_id"], next(tree.glob("c/*/*"))
    calibrated, plain = (
        float(rows(dgbench.ok("predict", f"run={run}", f"images={file}", *more).out)[0]["confidence"])
        for more in ([], ["calibrate=false"])
    )
    model = load(run)
    images = model.preprocess(file)[None]
    assert model(images).softmax(1).max().item() == pytest.approx(calibrated, abs=1e-5)
    assert load(run, calibrate=False)(images).softmax(1).max().item() == pytest.approx(plain, abs=1e-5)
    assert calibrated != pytest.approx(plain, abs=1e-3)


def test_an_older_runs_file_gives_its_temperature_and_no_image_is_called_familiar(dgbench, erm, tree):
    run = erm["run_id"]
    statistics = {name: torch.ones(2) for name in ("class_means", "axes", "deviations", "other_deviation")}
    for file in dgbench.file("trust").iterdir():
        save_checked(file, statistics, temperature="2.5", usual_distance="1.0", limit="3.0")
    assert load(run).temperature == 2.5
    header = list(rows(dgbench.ok("predict", f"run={run}", f"images={tree}").out)[0])
    assert header == ["image", "prediction", "confidence", "p(bars)", "p(checks)", "p(rows)", "problem"]


def test_a_run_without_a_temperature_says_how_to_get_one(dgbench, trained, small, tree):
    command = ["predict", f"run={trained()['run_id']}", f"images={tree}"]
    shutil.rmtree(dgbench.file("trust"))
    result = dgbench.ok(*command)
    assert "first delete the result.json" in result.err
    dgbench.file("result.json").unlink()
    assert dgbench.train(*small).trained == 0
    assert "not calibrated" not in dgbench.ok(*command).err


def test_after_a_sweep_of_alpha_the_default_model_is_calibrated(dgbench, small):
    dgbench.train("-m", *small, "method.alpha=0,1")
    model = load(dgbench.records()[0]["run_id"])
    assert model.test_time == {"alpha": 0.5}
    assert model.temperature != 1


def test_a_forward_that_gives_the_head_several_views_is_calibrated_too(dgbench, tree):
    class TwoViews(Method):
        def forward(self, images):
            views = [self.network.backbone(each) for each in (images, images.flip(3))]
            return self.network.head(torch.stack(views, 1)).mean(1)

    (run,) = api.train("dataset=folder", f"dataset.path={tree}", "recipe=demo", "target=c", method=TwoViews)
    assert run.load().temperature != 1 == run.load(calibrate=False).temperature


def test_evaluate_gives_recalls_an_interval_over_groups_and_a_row_for_each_image(dgbench, trained, tree):
    run, files = trained("method=erm", "train.epochs=8")["run_id"], sorted(tree.glob("c/*/*"))
    labels = [file.parent.name for file in files[:26]] + ["bars"] * 4
    listed = [
        f"{file},{label},site,patient {place // 5}"
        for place, (file, label) in enumerate(zip(files, labels, strict=True))
    ]
    (dgbench.folder / "list.csv").write_text("\n".join(["path,label,domain,group", *listed]))
    command = ["evaluate", f"run={run}", "dataset=folder", "dataset.path=list.csv"]
    assert "95% interval over groups" in dgbench.ok(*command, "output=all.csv", "per_image=each.csv").out
    (line,), each = (rows((dgbench.folder / name).read_text()) for name in ("all.csv", "each.csv"))
    assert [float(line[f"recall({name})"]) for name in ("bars", "checks", "rows")] == pytest.approx(
        [1000 / 14, 100, 100]
    )
    expected = accuracy_interval(np.arange(30) < 26, np.arange(30) // 5)
    assert (float(line["accuracy_low"]), float(line["accuracy_high"])) == pytest.approx(expected)
    assert [(row["label"], row["prediction"]) for row in each if row["correct"] == "no"] == [("bars", "rows")] * 4
    assert "would replace the dataset's own list" in dgbench.refused(*command, "per_image=list.csv")


def test_analyze_draws_the_mistakes_of_a_final_model_on_new_images(dgbench, trained, tree, tmp_path):
    run = trained("method=erm", "target=none", "dataset.domains=[a,b]")["run_id"]
    assert "images=FOLDER" in dgbench.refused("analyze", f"run={run}")
    (tree / "c").rename(tmp_path / "new")
    shutil.rmtree(tree)
    (tmp_path / "new/rows/00.bmp").rename(tmp_path / "new/bars/mislabelled.bmp")
    dgbench.ok("analyze", f"run={run}", "images=new")
    assert {file.name for file in tmp_path.glob("analysis/*.png")} == {"confusion.png", "mistakes.png"}


def test_a_sweep_ends_in_the_command_that_trains_its_best_setting_on_all_domains(dgbench, small):
    result = dgbench.train(
        "-m", *small, "method=erm", "train.lr=1e-7,0.005", "train.epochs=8", "dataset.image_size=16", "target=b,c"
    )
    (command,) = (line for line in result.err.splitlines() if line.endswith("target=none"))
    dgbench.ok(*shlex.split(command)[1:])
    (final,) = (each for each in dgbench.records() if not each["targets"])
    assert (final["sources"], final["config"]["train"]["lr"]) == (["a", "b", "c"], 0.005)
    assert "target=none" not in dgbench.train(*small, "method=erm", "train.epochs=8").err


@pytest.mark.parametrize(
    ("weights", "note"),
    [
        ("tv_in1k", "net was pretrained on ImageNet-1k."),
        (
            "laion2b_ft_in1k",
            "net was pretrained on LAION-2B and ImageNet-1k. Web-scale data may include the test images.",
        ),
        ("my_in1k.pth", "dgbench does not know what net was pretrained on. That may include the test images."),
        ("seer_ft_in1k", "dgbench does not know what net was pretrained on. That may include the test images."),
        ("none", None),
    ],
)
def test_a_table_names_the_pretraining_data(weights, note):
    assert pretraining_note("net", weights) == note
