import csv
import io
import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from dgbench import load


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_predict_gives_the_recorded_probabilities(dgbench, trained, tree):
    record = trained()
    dgbench.ok("predict", f"run={record['run_id']}", f"images={tree}", "output=out/labels.csv", "calibrate=false")
    found = {row["image"]: row for row in rows((dgbench.folder / "out/labels.csv").read_text())}
    stored = np.load(dgbench.file("predictions.npz"))
    assert len(found) == 3 * len(stored["images"])
    for name, expected in zip(stored["images"], stored["source_val_probabilities"], strict=True):
        np.testing.assert_allclose([float(found[name][f"p({c})"]) for c in record["classes"]], expected, atol=1e-5)
        assert found[name]["prediction"] == record["classes"][expected.argmax()]


def test_predict_takes_an_untidy_folder(dgbench, erm, tree):
    run, folder = erm["run_id"], dgbench.folder / "new, photos (2)"
    (folder / "__MACOSX").mkdir(parents=True)
    for name in ("=1+1.PNG", 'é, "x".png', ".hidden.png", "__MACOSX/a.png", "notes.txt"):
        shutil.copy(next(tree.glob("*/*/*")), folder / name)
    (folder / "broken.jpg").write_bytes(b"")
    (folder / "camera.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    result = dgbench.ok("predict", f"run={run}", f"images={folder}")
    formula, broken, unsupported, accented = rows(result.out)
    assert [formula["image"], accented["image"]] == ["'=1+1.PNG", 'é, "x".png']
    assert formula["prediction"] == accented["prediction"] != broken["prediction"] == ""
    assert "empty" in broken["problem"]
    assert "convert it to JPEG" in unsupported["problem"]
    assert "2 of 4 files cannot be read" in result.err


def test_predict_takes_a_manifest_without_labels_in_its_order(dgbench, erm, tree):
    run, files = f"run={erm['run_id']}", ["images/c/rows/03.bmp", "gone.bmp", "images/a/bars/00.bmp"]
    (dgbench.folder / "new.csv").write_text("\n".join(["scan,größe", *(f"{file},1" for file in files)]), "cp1252")
    found = rows(
        dgbench.ok("predict", run, "images=new.csv", "dataset.columns.path=scan", "dataset.encoding=cp1252").out
    )
    assert [(row["image"], bool(row["problem"])) for row in found] == [(file, file == "gone.bmp") for file in files]
    (alone,) = rows(dgbench.ok("predict", run, f"images={files[2]}").out)
    assert float(found[2]["confidence"]) == pytest.approx(float(alone["confidence"]), abs=1e-5)


def test_predict_refuses_images_outside_the_range_and_reads_them_in_the_right_one(dgbench, erm, tree):
    run, picture = f"run={erm['run_id']}", tree / "c/bars/00.bmp"
    grey = np.asarray(Image.open(picture).convert("L"))
    Image.fromarray(grey).save("grey.png")
    Image.fromarray(grey.astype(np.float32) + 1000).save("deep.tif")
    assert "dataset.value_range" in dgbench.refused("predict", run, "images=deep.tif", "dataset.value_range=[0,255]")
    (deep,) = rows(dgbench.ok("predict", run, "images=deep.tif", "dataset.value_range=[1000,1255]").out)
    assert [deep | {"image": "grey.png"}] == rows(dgbench.ok("predict", run, "images=grey.png").out)


def test_no_command_replaces_an_input(dgbench, trained, tree):
    listed = "".join(f"{file},{file.parent.name},{file.parts[-3]}\n" for file in sorted(tree.glob("*/*/*")))
    for name in ("list.csv", "other.csv", "images/metadata.csv", "named.csv"):
        (dgbench.folder / name).write_text(f"path,label,domain\n{listed}")
    (dgbench.folder / "link").symlink_to(dgbench.folder)
    run = f"run={trained('method=erm', 'dataset.path=list.csv')['run_id']}"
    for words in [
        "predict images=images/c output=link/list.csv",
        "predict images=other.csv output=other.csv",
        "predict images=images output=images/metadata.csv",
        "evaluate dataset.path=other.csv output=list.csv",
        "evaluate dataset.path=other.csv per_image=other.csv",
        "predict images=images output=named.csv",
        "evaluate output=named.csv",
        "evaluate per_image=named.csv",
    ]:
        assert "would replace" in dgbench.refused(*words.split(), run), words
    assert (dgbench.folder / "named.csv").read_text() == f"path,label,domain\n{listed}"
    (dgbench.folder / "empty.csv").touch()
    for _ in range(2):
        dgbench.ok("predict", run, "images=list.csv", "output=empty.csv")
        dgbench.ok("evaluate", run, "output=scores.csv", "per_image=each.csv")
    assert len(rows((dgbench.folder / "empty.csv").read_text())) == 90


def test_export_puts_large_weights_beside_the_graph_and_replaces_no_unnamed_file(dgbench, erm, tree, monkeypatch):
    run, graph = erm["run_id"], dgbench.folder / "model.onnx"
    monkeypatch.setattr("dgbench.inference.exporting.MOST_BYTES_WITHIN", 1000)
    graph.write_text("mine")
    assert "output=model.onnx" in dgbench.refused("export", f"run={run}")
    assert graph.read_text() == "mine"
    dgbench.ok("export", f"run={run}", "output=model.onnx")
    assert graph.stat().st_size < (dgbench.folder / "model.onnx.data").stat().st_size
    images = torch.rand(3, 3, 32, 32)
    session = onnxruntime.InferenceSession(graph)
    (logits,) = session.run(None, {"images": images.numpy()})
    assert json.loads(session.get_modelmeta().custom_metadata_map["temperature"]) == load(run).temperature != 1
    np.testing.assert_allclose(logits, load(run)(images).detach(), atol=1e-3, rtol=1e-3)
    assert "model.onnx.data exists" in dgbench.refused("export", f"run={run}", "output=model.onnx")


def test_evaluate_gives_what_train_would_record_and_writes_no_record(dgbench, trained, small):
    run = trained()["run_id"]
    dgbench.ok("evaluate", f"run={run}", "method.alpha=0,1", "output=scores.csv")
    assert len(dgbench.records()) == 1
    dgbench.train("-m", *small, "method.alpha=0,1")
    recorded = {
        each["config"]["method"]["alpha"]: each["scores"]["source_val"]["metrics"] for each in dgbench.records()
    }
    lines = rows((dgbench.folder / "scores.csv").read_text())
    assert [(line["target"], line["unseen"]) for line in lines] == [("c", "yes")] * 2
    assert recorded[0] != recorded[1]
    for line in lines:
        expected = recorded[float(line["method.alpha"])]
        assert {name: float(line[name]) for name in expected} == pytest.approx(expected, abs=1e-3)


def test_evaluate_matches_another_datasets_classes_by_name(dgbench, trained, tree):
    record = trained("method=erm", "train.epochs=8")
    other = dgbench.folder / "other"
    first, second, third = record["classes"]
    shutil.copytree(tree / "c" / third, other / "only" / third.upper())
    shutil.copytree(tree / "c" / second, other / "only" / "a new class")
    shutil.copytree(tree / "a", other / "renamed")
    shutil.rmtree(tree)
    arguments = [f"run={record['run_id']}", "dataset=folder", f"dataset.path={other}", "output=scores.csv"]
    result = dgbench.ok("evaluate", *arguments)
    lines = {line["target"]: line for line in rows((dgbench.folder / "scores.csv").read_text())}
    assert float(lines["only"]["accuracy"]) == 50
    assert [line["unseen"] for line in lines.values()] == ["yes"]
    assert "does not know the class a new class" in result.err
    assert "30 of 30 images of renamed are copies" in result.err
    assert first not in result.err.partition("does not know")[2].partition("\n")[0]


def test_evaluate_leaves_out_the_images_that_the_run_has_seen(dgbench, erm, tree):
    def line(*words):
        dgbench.ok("evaluate", f"run={erm['run_id']}", *words, "output=scores.csv")
        (only,) = rows((dgbench.folder / "scores.csv").read_text())
        return [only[key] for key in ("unseen", "images", "copies")], float(only["accuracy"])

    accuracy, site = erm["scores"]["source_val"]["accuracy"], shutil.copytree(tree / "c", dgbench.folder / "site")
    for file in tree.glob("a/bars/*"):  # in another format, under another name and class
        Image.open(file).save(site / "rows" / f"copy{file.stem}.png")
    assert line("dataset.path=site") == (["unsure", "30", "10"], accuracy)
    assert "none is left" in dgbench.refused("evaluate", f"run={erm['run_id']}", "target=a")

    dgbench.file("seen.npz").unlink()  # as in an older run
    assert line("dataset.path=site")[0] == ["unsure", "40", ""]
    assert line("target=[a,c]") == line("target=all") == (["yes", "30", "0"], accuracy)


def test_evaluate_takes_one_domain_and_spares_its_list(dgbench, erm, tree):
    run = f"run={erm['run_id']}"
    shutil.copytree(tree / "c", dgbench.folder / "wrapped/a")
    listed = "".join(f"{file},{file.parent.name},c\n" for file in (tree / "c").glob("*/*"))
    (dgbench.folder / "list.csv").write_text(f"path,label,domain\n{listed}")
    found = []
    for path in (tree / "c", "wrapped", "list.csv"):
        dgbench.ok("evaluate", run, f"dataset.path={path}", "output=scores.csv")
        found += rows((dgbench.folder / "scores.csv").read_text())
    assert [(line["target"], line["unseen"]) for line in found] == [("c", "yes"), ("a", "unsure"), ("c", "yes")]
    assert {float(line["accuracy"]) for line in found} == {dgbench.record()["scores"]["source_val"]["accuracy"]}
    assert "another file" in dgbench.refused("evaluate", run, "dataset.path=list.csv", "output=list.csv")


def test_target_none_trains_on_every_domain(dgbench, trained, small, tree):
    record = trained("target=none")
    assert (record["sources"], record["targets"], record["counts"]["test"]) == (["a", "b", "c"], [], 0)
    assert record["scores"]["source_val"]["accuracy"] is None
    hint = dgbench.train(*small, "target=none").out.splitlines()[-1]
    assert len(rows(dgbench.ok(*hint.replace("FOLDER", str(tree)).split()[1:]).out)) > 0
    assert "none" in dgbench.ok("runs").out
    assert "hold no domain out" in dgbench.refused("report")
    assert "holds no domain out" in dgbench.refused("analyze", f"run={record['run_id']}")
    assert "target=none" in dgbench.refused("train", *small, "target=none", "eval.oracle=true")
    dgbench.train(*small)
    assert {row["target"] for row in rows(dgbench.ok("report", "format=csv").out) if row["n"] == "1"} == {"c"}


@pytest.mark.parametrize(
    "arguments",
    [
        "method=csu+conststyle",
        *(
            pytest.param(f"backbone.weights=none {each}", marks=pytest.mark.slow)
            for each in (
                "backbone=digit_cnn method=jigen",
                "backbone=test_vit method.positions=[2,3]",
            )
        ),
    ],
)
def test_onnxruntime_gives_the_same_logits_with_the_alignment(dgbench, trained, tree, arguments):
    record, aligns = trained(*arguments.split()), "jigen" not in arguments
    dgbench.ok("export", f"run={record['run_id']}", *["method.alpha=0.2"] * aligns)
    model = load(record["run_id"], **{"alpha": 0.2} if aligns else {})
    session = onnxruntime.InferenceSession(dgbench.folder / "model.onnx")
    images = torch.stack([model.preprocess(file) for file in sorted(tree.glob("*/*/*"))[::7]])
    (logits,) = session.run(["logits"], {"images": images.numpy()})
    np.testing.assert_allclose(logits, model(images).detach(), atol=1e-4, rtol=1e-4)
    assert (
        not aligns
        or np.abs(
            logits * model.temperature - load(record["run_id"], alpha=1, calibrate=False)(images).detach().numpy()
        ).max()
        > 1e-2
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == record["classes"]
    assert b".py" not in (dgbench.folder / "model.onnx").read_bytes()[:2000]


def test_mistakes_get_one_message(dgbench, erm, tree):
    run = f"run={erm['run_id']}"
    (dgbench.folder / "empty").mkdir()
    for arguments, cure in [
        (["predict", f"images={tree}"], "Name a run"),
        (["predict", "run=0123", f"images={tree}"], "begins with 0123"),
        (["predict", run], "images=FOLDER"),
        (["predict", run, "images=empty"], "holds no images"),
        (["predict", run, f"images={tree}", "output=photo.png"], ".csv"),
        (["predict", run, f"images={tree}", "method.alpha=0"], "no test-time option of erm"),
        (["predict", run, f"images={tree}", "train.lr=1"], "Unknown key train.lr"),
        (["predict", run, f"images={tree}", "alpha=1"], "method.alpha"),
        (["predict", run, f"images={tree}", "method.rule=last"], "no test-time option"),
        (["predict", f"run={dgbench.file('last.safetensors')}", f"images={tree}"], "rule="),
        (["predict", run, f"images={dgbench.file('model.json')}"], "No file can be read"),
        (["evaluate", run, "target=z"], "not a domain"),
        (["evaluate", run, "dataset=demo"], "shares no class"),
        (["evaluate", run, "dataset.image_size=64"], "was fixed"),
        (["evaluate", run, "dataset.paht=x"], "paht"),
        (["export", run, "rule=oracle"], "source_val"),
        (["export", run, "method.alpha=0,1"], "one value"),
    ]:
        assert cure in dgbench.refused(*arguments), arguments


def test_evaluate_asks_for_the_groups_of_a_new_manifest_and_leaves_out_the_runs_own(dgbench, trained, tree):
    def manifest(name, domains, title, patient):
        files = [file for domain in domains for file in sorted(tree.glob(f"{domain}/*/*"))]
        lines = [f"{file},{file.parent.name},{file.parts[-3]},{patient(file)}" for file in files]
        (dgbench.folder / name).write_text("\n".join([f"path,label,domain,{title}", *lines]))
        return f"dataset.path={name}"

    grouped = "dataset.columns.group=patient_id"
    record = trained("method=erm", manifest("old.csv", "ab", "group", lambda file: f"p{file.stem}"), "target=none")
    new = manifest("new.csv", "c", "patient_id", lambda file: "p00" if file.stem < "05" else "q")
    command = ["evaluate", f"run={record['run_id']}", "dataset=folder", new, "output=scores.csv"]
    assert grouped in dgbench.refused(*command)
    dgbench.ok(*command, grouped)
    (line,) = rows((dgbench.folder / "scores.csv").read_text())
    assert (line["unseen"], line["images"], line["copies"]) == ("unsure", "15", "15")


def test_predict_refuses_images_on_another_scale_than_the_fitted_one(dgbench, trained, tree):
    def save_deep(file, name, factor):
        Image.fromarray(np.asarray(Image.open(file).convert("L")).astype(np.uint16) * factor + factor).save(name)

    save_deep(tree / "c/bars/00.bmp", "full.png", 250)
    for file in list(tree.rglob("*.bmp")):
        save_deep(file, file.with_suffix(".png"), 4)
        file.unlink()
    command = ["predict", f"run={trained('method=erm')['run_id']}", "images=full.png"]
    assert "dataset.value_range" in dgbench.refused(*command)
    assert rows(dgbench.ok(*command, "dataset.value_range=[0,65535]").out)[0]["prediction"]
