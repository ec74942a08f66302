import numpy as np
import pytest
from PIL import Image

from dgbench.experiments.analysis.measures import DomainScore
from dgbench.experiments.analysis.papers import FIGURES
from dgbench.experiments.analysis.score_figures import confusion_pages
from dgbench.training.plan import Planner
from tests.support.people import few_files, write_people
from tests.support.settings import run_for, settings_for
from tests.support.trees import write_tree


def test_style_draws_says_that_it_is_generated(caption):
    (figure,) = FIGURES["style_draws"]([]).values()
    assert [panel.get_title().partition(":")[0] for panel in figure.axes] == ["MixStyle", "DSU", "CSU"]
    assert caption(figure).startswith("Generated data")


def test_style_correlation_needs_no_training_and_takes_every_domain(dgbench, small, caption):
    run = run_for(*small, "method=erm", "sources=a", "dataset.limit=20")
    (figure,) = FIGURES["style_correlation"]([run]).values()
    assert not dgbench.records()
    assert figure.axes[0].get_title() == "Position 3: correlation of μ"
    for fact in ("63 images", "tiny_cnn, from random initial weights", "A subset", "Not trained"):
        assert fact in caption(figure)


def test_domain_examples_are_originals_of_a_class_that_all_domains_have(dgbench, small, tmp_path):
    tree = write_tree(tmp_path / "other", ["a", "b"], ["ant", "bars", "rows"], count=3)
    write_tree(tree, ["c"], ["bars", "rows"], count=3)
    (tree / "a" / "bars" / "00.bmp").write_bytes(b"damaged")
    runs = Planner().runs(settings_for(*small, f"dataset.path={tree}", "target=all"))
    figures = FIGURES["domain_examples"]([*runs, run_for(*small)])
    assert list(figures) == ["domain_examples-folder", "domain_examples-folder-2"]
    for panel, domain in zip(figures["domain_examples-folder"].axes, "abcabc", strict=True):
        files = [file for file in (tree / domain / "bars").iterdir() if file.stat().st_size > 100]
        assert any(np.array_equal(panel.images[0].get_array(), Image.open(file)) for file in files)


def test_domain_examples_show_a_person_of_each_domain_also_in_a_subset(dgbench, tmp_path):
    write_people(tmp_path / "data", few_files())
    run = run_for("dataset=reid", "backbone=tiny_cnn", "dataset.limit=12", "target=dukemtmc")
    (figure,) = FIGURES["domain_examples"]([run]).values()
    assert [len(panel.images) for panel in figure.axes] == [1] * 4


def test_finished_runs_are_drawn_alone_and_side_by_side(trained):
    conststyle, erm = trained("method=conststyle", "method.alpha=0.25"), trained("method=erm")
    figures = FIGURES["seen_and_unseen_styles"]([conststyle, erm, trained("method=erm", "seed=1")])
    assert list(figures) == [f"seen_and_unseen_styles-folder-c-seed{seed}" for seed in (0, 1)]
    plain, before, after = figures["seen_and_unseen_styles-folder-c-seed0"].axes
    assert (plain.get_title(), after.get_title()) == ("erm", "conststyle (alpha 0.25)\nafter alignment")
    spreads = [np.asarray(panel.collections[0].get_offsets())[:, 0].std() for panel in (before, after)]
    assert spreads[1] == pytest.approx(0.25 * spreads[0], rel=0.1)

    by_class, by_domain = FIGURES["tsne"]([erm])["tsne-erm-folder-c-seed0"].axes
    assert [text.get_text() for text in by_domain.get_legend().texts] == ["a", "b", "c (held out)"]
    for panel, colours_held_out in ((by_class, 3), (by_domain, 1)):
        sources, held_out = panel.collections
        assert (len(sources.get_offsets()), len(held_out.get_offsets())) == (60, 30)
        assert len(np.unique(held_out.get_facecolors(), axis=0)) == colours_held_out


def test_confusion_rows_are_true_classes_and_many_domains_go_on_further_pages():
    scores = [DomainScore(f"d{n}", True, 4, 25.0, np.array([0, 0, 0, 1]), np.array([0, 1, 1, 2])) for n in range(13)]
    pages = dict(confusion_pages(scores, ["x", "y", "z"], ""))
    assert [sum(bool(panel.images) for panel in page.axes) for page in pages.values()] == [12, 1]
    shares = pages["confusion-2"].axes[0].images[0].get_array().filled(-1)
    np.testing.assert_allclose(shares, [[100 / 3, 200 / 3, 0], [0, 0, 100], [-1, -1, -1]])
