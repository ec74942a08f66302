"""What `fit` leaves behind works by itself."""

import csv
import html
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from dgbench import load


def predictions(dgbench, folder, images):
    result = dgbench.ok("predict", f"run={folder}", f"images={images}")
    return {row["image"]: row["prediction"] for row in csv.DictReader(io.StringIO(result.out))}, result.err


def test_fit_json_has_the_promise_and_every_candidate(fitted):
    content = json.loads((fitted.folder / "fit.json").read_text())
    assert (content["metric"], content["chosen"]) == ("accuracy", "anchored <probe>")
    assert list(content["domains"]) == ["a", "b", "c"]
    assert content["expected"] == pytest.approx(np.mean([*content["domains"].values()]))
    assert 0 <= content["low"] < content["expected"] <= content["high"] <= 100
    scores = {each["name"]: each["score"] for each in content["candidates"]}
    assert list(scores) == ["weak CNN", "zero-shot", "anchored <probe>"]
    assert scores["anchored <probe>"] > max(scores["zero-shot"], scores["weak CNN"]) + 20
    assert all(each["seconds"] > 0 for each in content["candidates"])
    assert "which is not left" in content["missed"]["far too dear"]
    assert list(content["labelling_curve"]) == ["0", "5"]  # half of each class is kept to be scored


def test_the_moved_folder_predicts_and_estimates_what_evaluate_writes(dgbench, fitted):
    labels, said = predictions(dgbench, fitted.folder, fitted.new_site)
    right = 100 * np.mean([name.startswith(label) for name, label in labels.items()])
    dgbench.ok("evaluate", f"run={fitted.folder}", "dataset=folder", f"dataset.path={fitted.new_site}", "output=s.csv")
    (line,) = csv.DictReader((dgbench.folder / "s.csv").open())
    assert (float(line["accuracy"]), line["unseen"]) == (pytest.approx(right), "yes")
    assert right > 60
    assert f"Estimated accuracy: {float(line['estimated_accuracy']):.0f}%" in said
    assert f"off by {fitted.record.estimate_error:.1f} points" in said


def test_a_handful_of_images_gets_no_estimate(dgbench, fitted):
    assert "too few images" in predictions(dgbench, fitted.folder, fitted.new_site / "bars")[1]


def test_it_loads_in_a_new_process_without_open_clip(dgbench, fitted):
    (dgbench.folder / "open_clip.py").write_text("raise ImportError")
    result = dgbench.finish(dgbench.start("predict", f"run={fitted.folder}", f"images={fitted.new_site}"))
    assert result.code == 0, result.err
    assert load(fitted.folder).classes == ["bars", "checks", "rows"]


def test_the_cards_snippet_gives_predicts_labels_on_large_oblong_photographs(dgbench, fitted):
    (dgbench.folder / "photos").mkdir()
    for place, file in enumerate(sorted(fitted.new_site.glob("*/0[0-3].bmp"))):
        exif = Image.Exif()
        exif[0x0112] = 6 if place % 2 else 1  # turned by the camera
        Image.open(file).resize((1200, 500), Image.Resampling.NEAREST).save(f"photos/{place}.jpg", exif=exif)
    (dgbench.folder / "model").mkdir()
    shutil.copy(fitted.folder / "model.onnx", "model")
    snippet, names = re.search(r'<pre id="onnx">(.*?)</pre>', (fitted.folder / "card.html").read_text(), re.DOTALL), {}
    exec(html.unescape(snippet[1]), names)
    expected = predictions(dgbench, fitted.folder, "photos")[0]
    assert {name: names["label"](f"photos/{name}") for name in expected} == expected
    assert len(set(expected.values())) > 1


def test_the_card_keeps_text_as_text_and_gives_the_makers_terms(fitted):
    card = (fitted.folder / "card.html").read_text()
    assert "anchored &lt;probe&gt;" in card
    assert "<probe>" not in card
    assert "Only for tests." in card
    assert str(fitted.images) not in card
