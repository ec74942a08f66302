import json
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import to_tensor

from dgbench import load
from dgbench.common.errors import UserError
from tests.support.commands import CHECKOUT


def probabilities(model, files):
    with torch.no_grad():
        return model(torch.stack([model.preprocess(file) for file in files])).softmax(1).numpy()


def stored_answers(dgbench, tree, rule="source_val"):
    stored = np.load(dgbench.file("predictions.npz"))
    return [tree / name for name in stored["images"]], stored[f"{rule}_probabilities"]


def test_a_new_process_needs_only_the_weights_and_model_json(dgbench, trained, tree, tmp_path):
    record = trained("method.alpha=0.3")
    files, expected = stored_answers(dgbench, tree)
    shutil.copy(files[0], tmp_path / "image.png")
    shutil.copytree(
        dgbench.file("model.json").parent, tmp_path / "copy", ignore=shutil.ignore_patterns("[!ms]*", "scores")
    )
    for folder in (tree, tmp_path / "cache", tmp_path / "runs"):
        shutil.rmtree(folder)
    program = """
import json, socket, sys
socket.socket.connect = None
import dgbench
model = dgbench.load("copy", calibrate=False)
answer = model(model.preprocess("image.png")[None]).softmax(1)[0]
print(json.dumps([model.classes, answer.tolist(), "hydra" in sys.modules]))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", f"import sys; sys.path[:0] = [{str(CHECKOUT)!r}]{program}"]
    )
    classes, answer, used_hydra = json.loads(printed)
    assert (classes, used_hydra) == (record["classes"], False)
    np.testing.assert_allclose(answer, expected[0], atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        "method=csu+conststyle method.conststyle.alpha=0.1",
        "method=sagnet dataset.resample=bicubic dataset.image_size=[24,40] train.class_weights=balanced",
    ],
)
def test_a_loaded_model_gives_the_recorded_predictions(dgbench, trained, tree, arguments):
    record = trained(*arguments.split())
    for rule in ("source_val", "last"):
        files, expected = stored_answers(dgbench, tree, rule)
        np.testing.assert_allclose(
            probabilities(load(record["run_id"][:8], rule=rule, calibrate=False), files), expected, atol=1e-5
        )


def test_model_json_holds_the_whole_settings_under_names_that_outlive_a_move_of_the_code(dgbench, trained):
    record = trained("method=csu+mixup", "train.lr=0.002", "seed=3", "adapt=bn")
    text = dgbench.file("model.json").read_text()
    settings = json.loads(text)["settings"]
    parts = [settings["task"], settings["dataset"], settings["backbone"], *settings["method"]["parts"]]
    assert [part["target"] for part in parts] == ["classification", "own", "tiny_cnn", "csu", "mixup"]
    assert not re.findall(r'"dgbench\.[\w.]+', text)
    loaded = load(record["run_id"]).settings.as_config()
    for key in ("task", "method", "backbone", "augment", "train", "eval", "recipe", "budget", "precision", "seed"):
        assert loaded[key] == record["config"][key]


def test_alpha_is_the_one_named_or_recorded_or_else_the_selecting_one(dgbench, trained):
    run = trained("method.alpha=0.2")["run_id"]
    score = dgbench.file("result.json")
    assert load(run).test_time == {"alpha": 0.2}
    trained("method.alpha=0.9")
    assert [load(run).test_time["alpha"], load(score).test_time["alpha"]] == [0.5, 0.2]
    assert {layer.alpha for layer in load(score, alpha=1).method.layers} == {1}
    for option, cause in (({"alpha": 2}, "alpha"), ({"clusters": 2}, "no test-time option")):
        with pytest.raises(UserError, match=cause):
            load(run, **option)


def test_loading_leaves_the_callers_random_numbers_and_images_alone(erm):
    run, state = erm["run_id"], torch.get_rng_state()
    model = load(run)
    assert torch.equal(state, torch.get_rng_state())
    image = Image.new("LA", (30, 10))
    image.getexif()[0x0112] = 6
    assert model.preprocess(image).eq(1).all()  # transparent, on white
    assert image.size == (30, 10)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model(torch.zeros(1, 3, 32, 32, dtype=torch.uint8))
    with pytest.raises(ValueError, match="normalises"):
        model(torch.full((1, 3, 32, 32), 255.0))


def test_a_tensor_of_another_size_is_resized_as_a_file_is(erm, tree):
    model, image = load(erm["run_id"]), Image.open(next(tree.glob("c/*/*"))).resize((70, 90))
    torch.testing.assert_close(
        model(to_tensor(image)[None]), model(model.preprocess(image)[None]), atol=0.05, rtol=0.01
    )


@pytest.mark.parametrize("target", ["subprocess.Popen", "dgbench.models.timm_backbone.Path", "dgbench.api.train"])
def test_model_json_cannot_name_foreign_code(dgbench, erm, tmp_path, target):
    run, path = erm["run_id"], dgbench.file("model.json")
    stored = json.loads(path.read_text())
    stored["settings"]["backbone"]["target"] = target
    path.write_text(json.dumps(stored))
    for own_code in (None, tmp_path):
        with pytest.raises(UserError, match="own_code=FOLDER"):
            load(run, own_code=own_code)


def test_ones_own_method_loads_from_the_folder_that_one_names(dgbench, trained, tree, monkeypatch):
    monkeypatch.delitem(sys.modules, "style_noise", raising=False)  # other tests import the original
    folder = shutil.copytree(CHECKOUT / "examples/own_method", dgbench.folder / "mine")
    run = trained("--config-dir", folder, "method=style_noise")["run_id"]
    assert "own_code=FOLDER" in dgbench.refused("predict", f"run={run}", f"images={tree}")
    assert "prediction" in dgbench.ok("predict", f"run={run}", f"images={tree}", "own_code=mine").out


OWN_METHOD = """
import torch
from dgbench.methods import Method

class Mine(Method):
    def __init__(self, context):
        super().__init__(context)
        self.shift = torch.randn(context.classes)  # no weight, and so not stored

    def forward(self, images):
        return 1.0 * self.network(images) + self.shift + self.class_weights.log()
"""


@pytest.fixture
def own(dgbench, trained):
    """Trains OWN_METHOD, and gives the command that predicts with it."""
    (dgbench.folder / "own/method").mkdir(parents=True)
    (dgbench.folder / "own/method/mine.yaml").write_text("name: mine\n_target_: mine.Mine\n")
    (dgbench.folder / "own/mine.py").write_text(OWN_METHOD)
    run = trained("--config-dir", "own", "method=mine", "train.class_weights={bars:3}")["run_id"]
    return ["predict", f"run={run}", "images=images/c", "own_code=own", "calibrate=false"]


def test_own_code_gives_the_scored_model_after_a_harmless_edit_and_is_refused_after_another(dgbench, own, tree):
    (dgbench.folder / "own/mine.py").write_text(f"{OWN_METHOD}\n# A comment.\n")
    found = [float(line.split(",")[3]) for line in dgbench.ok(*own).out.splitlines()[1:]]
    np.testing.assert_allclose(found, stored_answers(dgbench, tree)[1][:, 0], atol=1e-5)
    (dgbench.folder / "own/mine.py").write_text(OWN_METHOD.replace("1.0", "1.05"))
    assert "has changed since it was trained" in dgbench.refused(*own)


def test_without_stored_outputs_the_files_must_be_the_same(dgbench, own):
    shutil.rmtree(dgbench.file("trust"))
    dgbench.ok(*own)
    (dgbench.folder / "own/mine.py").write_text(OWN_METHOD.replace("1.0", "-1.0"))
    assert "has changed since it was trained" in dgbench.refused(*own)


def test_absent_weights_are_named_and_no_record_is_lost(dgbench, trained, small, tree):
    run = trained()["run_id"]
    for pattern in ("*.safetensors", "training.json", "model.json"):
        for path in (dgbench.folder / "runs").rglob(pattern):
            path.unlink()
    assert dgbench.train(*small).trained == 0
    assert "holds only records" in dgbench.refused("train", *small, "method.alpha=0.1")
    for command in (["predict", f"images={tree}"], ["evaluate"], ["export"], ["analyze"]):
        assert "are absent" in dgbench.refused(*command, f"run={run}")


@pytest.mark.slow
def test_the_example_learns_in_a_plain_loop(capsys):
    runpy.run_path(str(CHECKOUT / "examples/own_loop.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("FitSummary(vectors=256") == 3
    assert float(printed.split()[-1].rstrip("%")) > 90
