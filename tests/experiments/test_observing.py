import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dgbench import load
from dgbench.experiments.analysis.measures import distances
from dgbench.experiments.analysis.observing import observe, sample_images
from dgbench.training.assembly import Assembly
from tests.support.settings import run_for
from tests.support.trees import write_tree


def test_styles_are_those_of_the_network_and_alignment_leaves_alpha_of_the_distance(trained):
    run = trained("method=conststyle", "method.alpha=0.3", "speed.eval_batch_size=7")  # several uneven batches
    assembly, sample = Assembly(run), sample_images(run)
    method = load(run.id).method
    first, second, unaligned = observe(assembly.scorer, method, sample.images, [1, 2, 3]).styles

    backbone, images = method.network.backbone, assembly.scorer.preprocess(sample.images.gather(np.arange(90)))
    with torch.no_grad():
        maps = backbone[1](backbone[0](images)).relu().flatten(2).double().numpy()
    mean, deviation = maps.mean(2), np.sqrt(maps.var(2, ddof=1) + 1e-6)
    np.testing.assert_allclose(first.before, np.hstack([mean, deviation]), atol=1e-4)

    saved = load_file(run.folder.weights("source_val"))
    (unified,) = (value.numpy() for key, value in saved.items() if key.endswith("after_act.0.unified_mean"))
    unified_mean, unified_deviation = np.split(unified, 2)
    own = sample.images.domains == sample.domains.index("c")
    by_hand = [
        np.mean([np.sqrt(((row - centre) ** 2).sum()) for row in rows[own]])
        for rows, centre in ((mean, unified_mean), (deviation, unified_deviation))
    ]
    found = distances(first, sample.images.domains, sample.held_out)
    assert found.before[2] == pytest.approx(by_hand, rel=1e-4)
    np.testing.assert_allclose(found.after[:, 0], 0.3 * found.before[:, 0], rtol=1e-3)
    # A channel that is blank in an image has no deviation to scale, so σ can fall short.
    lively = deviation > 0.05
    moved = unified_deviation + 0.3 * (deviation - unified_deviation)
    assert lively.mean() > 0.8
    np.testing.assert_allclose(np.split(first.after, 2, axis=1)[1][lively], moved[lively], rtol=1e-3)
    assert second.after is not None
    assert (unaligned.after, unaligned.unified) == (None, None)


def test_a_source_gives_validation_images_first_and_all_domains_equally_many(dgbench, small):
    run = run_for(*small)
    sample = sample_images(run, per_class=3)
    images = sample.images
    assert np.bincount(3 * images.domains + images.labels).tolist() == [3] * 9
    assert len(set(zip(images.domains, images.rows, strict=True))) == 27
    assert sample.held_out.tolist() == [False, False, True]
    assert set(run.data.domains["a"].val) < set(images.rows[images.domains == 0])
    assert sample.from_training == 2 * 3 * 2  # each class has one validation image


def test_too_many_classes_are_left_out_alike_in_every_domain(dgbench, small, tmp_path):
    wide = write_tree(tmp_path / "wide", classes=[f"k{number}" for number in range(12)], count=5)
    sample = sample_images(run_for(*small, f"dataset.path={wide}"), most=100)
    kept = [set(sample.images.labels[sample.images.domains == place]) for place in range(3)]
    assert kept[0] == kept[1] == kept[2]
    assert sample.description.startswith("96 images, at most 4 per class")
    assert "4 classes left out" in sample.description
