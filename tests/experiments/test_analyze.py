import csv
import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from dgbench.common.hashing import hash_file
from tests.support.commands import CHECKOUT
from tests.support.people import few_files, write_people
from tests.support.trees import write_tree

FIGURES = ("confusion", "correlation", "distances", "styles", "tsne")


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def counts_in(panel, classes):
    counts = np.zeros((classes, classes), int)
    for text in panel.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    return counts


def test_it_writes_every_file_beside_the_record_and_names_stay_text(dgbench, small, tmp_path):
    tree = write_tree(tmp_path / "odd", ["=1+1", "[red]b", "c"], ["$\\no^$", "_x", "y"], count=6)
    dgbench.train(*small, f"dataset.path={tree}", "method.alpha=0.25")
    result = dgbench.ok("analyze", f"run={dgbench.record()['run_id'][:5]}", "positions=1", "images_per_class=2")
    folder = dgbench.file("result.json").with_name("analysis")
    for stem in FIGURES:
        assert (folder / f"{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
    rows = rows_of(folder / "distances.csv")
    assert {row["domain"] for row in rows} == {"'=1+1", "[red]b", "c"}
    before, after = (row for row in rows if row["role"] == "held out")
    assert float(after["d_mu"]) == pytest.approx(0.25 * float(before["d_mu"]), rel=1e-3)
    assert float(after["distance"]) == pytest.approx(float(after["d_mu"]) + float(after["d_sigma"]))
    assert f"{float(before['distance']):.2f} → {float(after['distance']):.2f}" in result.out
    assert "[red]b" in result.out


def test_confusion_matrices_agree_with_the_record_and_follow_the_rule(dgbench, small, drawn, caption, tmp_path):
    # Three classes look like the other three, so that no score is perfect.
    tree = write_tree(tmp_path / "hard", classes=list("uvwxyz"), count=20)
    dgbench.train(*small, f"dataset.path={tree}", "dataset.image_size=16", "method=erm", "target=a")
    weights = load_file(dgbench.file("last.safetensors"))
    weights["network.head.bias"] = np.float32([0, 0, 1e6, 0, 0, 0])
    save_file(weights, dgbench.file("last.safetensors"))
    for name in ("training.json", "model.json"):  # as if the run had stored these weights
        content = json.loads(dgbench.file(name).read_text())
        content["file_hashes"]["last.safetensors"] = hash_file(dgbench.file("last.safetensors"))
        dgbench.file(name).write_text(json.dumps(content))

    def matrices(*options):
        dgbench.ok("analyze", f"run={dgbench.file('result.json')}", "images_per_class=1", *options)
        target, *sources = (counts_in(panel, 6) for panel in drawn["confusion"].axes[:3])
        return target, sum(sources)

    score, (target, sources) = dgbench.record()["scores"]["source_val"], matrices("positions=1")
    assert target.sum(axis=1).tolist() == [20] * 6
    assert 100 * target.trace() / target.sum() == pytest.approx(score["accuracy"])
    assert 100 * sources.trace() / sources.sum() == pytest.approx(score["val_accuracy"])
    target, sources = matrices("rule=last")
    assert (target[:, 2].sum(), sources[:, 2].sum()) == (120, 24)
    assert [panel.get_title() for panel in drawn["styles"].axes] == ["Position 1", "Position 2", "Position 3"]
    assert "no unified style, so the mean of the source domains' mean styles" in caption(drawn["distances"])
    for figure in drawn.values():
        assert re.search(r"Dataset: folder \(hard\).*tiny_cnn.*the last epoch", caption(figure))


def test_re_identification_has_rank_1_and_no_confusion_matrix(dgbench, drawn, tmp_path):
    write_people(tmp_path / "data", few_files())
    dgbench.train("dataset=reid", "backbone=tiny_cnn", "budget=smoke", "target=dukemtmc", "method=csu", "device=cpu")
    result = dgbench.ok("analyze", "run=csu", "positions=2", "output=out")
    assert set(drawn) == set(FIGURES) - {"confusion"}
    assert "Rank 1" in result.out
    score = dgbench.record()["scores"]["source_val"]
    found = {row["domain"]: float(row["accuracy"]) for row in rows_of(tmp_path / "out" / "distances.csv")}
    assert found == pytest.approx({"market1501": score["val_accuracy"], "dukemtmc": score["accuracy"]})


def test_an_own_method_is_found_again_also_after_everything_has_moved(dgbench, small, tree, drawn, tmp_path):
    own = shutil.copytree(CHECKOUT / "examples" / "own_method", tmp_path / "own")
    dgbench.train("--config-dir", own, *small, "method=style_noise", "sources=[b,a]", "seed=3")
    quick = ["images_per_class=1", "positions=1"]
    dgbench.ok("analyze", f"run={dgbench.record()['run_id']}", f"own_code={own}", *quick)

    moved = dgbench.file("training.json").parent.rename(tmp_path / "my run (1)")
    own, tree = own.rename(tmp_path / "code"), tree.rename(tmp_path / "pictures")
    assert "as own_code=FOLDER" in dgbench.refused("analyze", f"run={moved}", f"dataset.path={tree}")
    command = ["analyze", f"run={moved}", f"own_code={own}", *quick]
    assert "set data_root= or dataset.path=" in dgbench.refused(*command)
    drawn.clear()
    dgbench.ok(*command, f"dataset.path={tree}")
    assert set(drawn) >= set(FIGURES)


def test_a_run_is_analysed_as_it_was_stored_after_its_recipe_is_edited_or_deleted(dgbench, small, drawn, caption):
    recipe = dgbench.folder / "mine/recipe/mine.yaml"
    recipe.parent.mkdir(parents=True)
    original = (CHECKOUT / "configs/recipe/demo.yaml").read_text().replace("name: demo", "name: mine")
    recipe.write_text(original)
    dgbench.train("--config-dir=mine", *small, "recipe=mine", "method=erm")

    def analysed(*flags):
        out = dgbench.ok("analyze", "run=erm", "images_per_class=1", "positions=1", *flags).out
        return out, caption(drawn["styles"])

    before = analysed()
    recipe.write_text(re.sub(r"(image_size|lr): [\d.]+", r"\1: 16", original))
    assert recipe.read_text() != original
    assert analysed("--config-dir=mine") == before
    shutil.rmtree(dgbench.folder / "mine")
    assert analysed() == before


def test_a_merged_run_is_analysed_with_its_own_weights(dgbench, small, drawn, caption):
    dgbench.ok("merge", *small, "method=erm", "train.lr=0.001,0.002", "how=uniform")
    (merged,) = (record for record in dgbench.records() if "merge" in record["config"])
    dgbench.ok("analyze", f"run={merged['run_id']}", "images_per_class=1", "positions=1", "output=out")
    (row,) = (row for row in rows_of(dgbench.folder / "out/distances.csv") if row["domain"] == "c")
    assert float(row["accuracy"]) == pytest.approx(merged["scores"]["source_val"]["accuracy"])
    assert re.search(rf"run {merged['run_id']}.* an average \(uniform\)", caption(drawn["styles"]))


def test_of_several_scores_one_must_be_named_and_its_alpha_is_used(dgbench, small, drawn, caption):
    for alpha in (0.2, 1):
        dgbench.train(*small, f"method.alpha={alpha}")
    message = dgbench.refused("analyze", f"run={dgbench.records()[0]['run_id']}")
    (choice,) = re.findall(r"(run=\S+) +\(method.alpha 1.0\)", message)
    result = dgbench.ok("analyze", choice, "images_per_class=1")
    assert "from the unified style" in result.out
    assert "→" not in result.out
    assert "conststyle (alpha 1.0)" in caption(drawn["styles"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a run"),
        (["run=0012"], "an id that begins with 0012."),
        (["run=no/such (folder)"], "no such file or folder"),
        (["run=."], "is no run's folder"),
        (["run=a", "rule=oracle"], "rule=oracle is not allowed"),
        (["run=a", "images_per_class=0"], "images_per_class=0 is not allowed"),
        (["run=a", "positions=[]"], "positions=[] is not allowed"),
        (["run=a", "position=1"], "Did you mean positions?"),
    ],
)
def test_a_mistake_in_the_command_gives_one_message(dgbench, arguments, message):
    assert message in dgbench.refused("analyze", *arguments)


def test_what_is_absent_or_changed_is_named(dgbench, small, tree):
    dgbench.train(*small, "method=erm", "dataset.image_size=8")
    path, run = dgbench.file("result.json"), "run=erm"

    def refused_while(file, content):
        original = file.read_bytes()
        file.unlink() if content is None else file.write_bytes(content)
        message = dgbench.refused("analyze", run)
        file.write_bytes(original)
        return message

    assert "no position 9. Set positions from" in dgbench.refused("analyze", run, "positions=9")
    assert "is 1×1" in dgbench.refused("analyze", run, "positions=5")
    assert "Set output=" in dgbench.refused("analyze", run, f"output={path}")
    assert "rule=" in dgbench.refused("analyze", f"run={dgbench.file('last.safetensors')}")
    assert "weights, " in refused_while(dgbench.file("source_val.safetensors"), None)
    assert "damaged" in refused_while(dgbench.file("source_val.safetensors"), b"short")
    other = (tree / "b" / "rows" / "00.bmp").read_bytes()
    assert "splits of a have changed" in refused_while(tree / "a" / "bars" / "00.bmp", other)
    assert "splits of c have changed" in refused_while(tree / "c" / "bars" / "00.bmp", other)
    text = path.read_text()
    assert "is unfinished" in refused_while(path, text.replace('"done"', '"running"').encode())
    assert "outside its run's folder" in dgbench.refused("analyze", f"run={shutil.copy(path, dgbench.folder)}")
    assert not list(path.parent.glob("analysis/*"))

    shutil.copytree(path.parents[2], path.parents[3] / "erm-0")
    assert "fits 2 runs" in dgbench.refused("analyze", run)


def test_help_and_mistakes_need_no_torch(dgbench, small, tree):
    dgbench.train(*small, "method=erm")
    shutil.rmtree(tree)
    for argument, answer in (("--help", "images_per_class"), ("run=erm", "needs the run's images")):
        output = dgbench.finish(dgbench.start("analyze", argument, before=["-X", "importtime"])).out
        assert answer in output
        assert re.search(r"\| +hydra$", output, re.MULTILINE)
        assert not re.search(r"\| +torch$", output, re.MULTILINE)
